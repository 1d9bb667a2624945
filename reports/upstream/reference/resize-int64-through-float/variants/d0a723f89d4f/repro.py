"""Fails while the bug is there, and exits 0 once it is fixed."""
# Resize int64/uint64: wrong value with input sizes (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("Resize", ["X", "", "", "sizes"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.INT64, [1, 1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.INT64, [3, 3, 8, 257])]
constants = [numpy_helper.from_array(np.array([3, 3, 8, 257], np.int64), "sizes")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([467394216509707823], np.int64).reshape(1, 1, 1, 1)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.full((3, 3, 8, 257), 467394216509707823, np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
