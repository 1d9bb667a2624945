"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pad+Conv: error after Pad_Fusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pad", ["c3", "c1"], ["t2"]), helper.make_node("Conv", ["x1", "t2"], ["t3"])]
graph_inputs = [helper.make_tensor_value_info("c3", TensorProto.FLOAT, [1, 1, 1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t3", TensorProto.FLOAT, [1, 1, 1])]
constants = [numpy_helper.from_array(np.full((6,), 0, np.int64), "c1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c3": np.array([1.0], np.float32).reshape(1, 1, 1), "x1": np.array([1.0], np.float32).reshape(1, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999998], np.float32).reshape(1, 1, 1)
high = np.array([1.0000001], np.float32).reshape(1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
