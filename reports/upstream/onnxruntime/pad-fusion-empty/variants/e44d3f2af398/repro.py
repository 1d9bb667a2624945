"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pad+AveragePool: error at run on an empty tensor after Pad_Fusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pad", ["x", "p"], ["t"]), helper.make_node("AveragePool", ["t"], ["y"], kernel_shape=[2])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, 0])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1, 1])]
constants = [numpy_helper.from_array(np.array([0, 0, 1, 0, 0, 1], np.int64), "p")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.zeros((1, 1, 0), np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-2.3509893e-38], np.float32).reshape(1, 1, 1)
high = np.array([2.3509893e-38], np.float32).reshape(1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
