"""Fails while the bug is there, and exits 0 once it is fixed."""
# Add+LayerNormalization float32: wrong value after SkipLayerNormFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Add", ["x13", "x1"], ["t14"]),
         helper.make_node("LayerNormalization", ["t14", "c15"], ["t16"], axis=0)]
graph_inputs = [helper.make_tensor_value_info("c15", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x13", TensorProto.FLOAT, [1, 2, 1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 2, 1])]
graph_outputs = [helper.make_tensor_value_info("t16", TensorProto.FLOAT, [1, 2, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c15": np.array([1.0], np.float32),
         "x13": np.array([1.0, 1.0], np.float32).reshape(1, 2, 1),
         "x1": np.array([1.0, -0.2], np.float32).reshape(1, 2, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999744, -0.99999696], np.float32).reshape(1, 2, 1)
high = np.array([0.99999774, -0.99997526], np.float32).reshape(1, 2, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
