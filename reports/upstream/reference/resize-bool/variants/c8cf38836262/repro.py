"""Fails while the bug is there, and exits 0 once it is fixed."""
# Resize: error with input sizes (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("Resize", ["X", "", "", "sizes"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.BOOL, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.BOOL, [1, 5])]
constants = [numpy_helper.from_array(np.array([1, 5], np.int64), "sizes")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([[True]], bool)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.full((1, 5), True, bool)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
