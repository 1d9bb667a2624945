"""Fails while the bug is there, and exits 0 once it is fixed."""
# Erf float64: wrong value (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("Erf", ["input"], ["output"])]
graph_inputs = [helper.make_tensor_value_info("input", TensorProto.DOUBLE, [1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.DOUBLE, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"input": np.array([1.0], np.float64)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.8427007929497089], np.float64)
high = np.array([0.8427007929497209], np.float64)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
