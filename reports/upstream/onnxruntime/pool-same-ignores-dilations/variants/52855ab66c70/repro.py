"""Fails while the bug is there, and exits 0 once it is fixed."""
# AveragePool+Expand: wrong shape with AveragePool auto_pad=SAME after ExpandElimination (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("AveragePool", ["x"], ["t"], dilations=[2, 1], kernel_shape=[2, 1], auto_pad="SAME_UPPER"),
         helper.make_node("Expand", ["t", "k"], ["u"]),
         helper.make_node("Neg", ["u"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, 2, 1])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1, 2, 1])]
constants = [numpy_helper.from_array(np.array([1, 1, 2, 1], np.int64), "k")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()
feeds = {"x": np.array([1.0, 1.0], np.float32).reshape(1, 1, 2, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-1.0000005, -1.0000005], np.float32).reshape(1, 1, 2, 1)
high = np.array([-0.9999995, -0.9999995], np.float32).reshape(1, 1, 2, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
