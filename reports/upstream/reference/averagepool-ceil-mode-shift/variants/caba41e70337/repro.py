"""Fails while the bug is there, and exits 0 once it is fixed."""
# AveragePool: wrong value with ceil_mode=1, dilations, pads, strides (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("AveragePool", ["X"], ["Y"], strides=[1, 1, 3], dilations=[1, 1, 2], pads=[0, 0, 2, 0, 0, 2], kernel_shape=[1, 1, 3], ceil_mode=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1, 1, 1, 2])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, 1, 1, 1, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()
feeds = {"X": np.array([1.0, -1.0], np.float32).reshape(1, 1, 1, 1, 2)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.99999946, -1.0000005], np.float32).reshape(1, 1, 1, 1, 2)
high = np.array([1.0000005, -0.99999946], np.float32).reshape(1, 1, 1, 1, 2)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
