"""Fails while the bug is there, and exits 0 once it is fixed."""
# Dropout float32/float16/bfloat16: wrong dtype with input ratio, input training_mode (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("Dropout", ["data", "ratio", "training_mode"], ["output"])]
graph_inputs = [helper.make_tensor_value_info("data", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array(0.5, np.float64), "ratio"),
             numpy_helper.from_array(np.array(True, bool), "training_mode")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"data": np.array([1.0], np.float32)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-0.0], np.float32)
high = np.array([2.0000024], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
