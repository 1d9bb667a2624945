"""Fails while the bug is there, and exits 0 once it is fixed."""
# Add+LayerNormalization float32: error at run after SkipLayerNormFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Add", ["x1", "c13"], ["t14"]),
         helper.make_node("LayerNormalization", ["t14", "c2", "c4"], ["t5"])]
graph_inputs = [helper.make_tensor_value_info("c4", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("c2", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("c13", TensorProto.FLOAT, [1, 1, 2]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1, 2])]
graph_outputs = [helper.make_tensor_value_info("t5", TensorProto.FLOAT, [1, 1, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c4": np.array([1.0], np.float32),
         "c2": np.array([1.0, 1.0], np.float32),
         "c13": np.array([1.0, 1.0], np.float32).reshape(1, 1, 2),
         "x1": np.array([1.0, 1.0], np.float32).reshape(1, 1, 2)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9988023, 0.9988023], np.float32).reshape(1, 1, 2)
high = np.array([1.0011977, 1.0011977], np.float32).reshape(1, 1, 2)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
