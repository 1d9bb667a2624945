"""Fails while the bug is there, and exits 0 once it is fixed."""
# Slice: wrong shape with input steps (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("Slice", ["data", "starts", "ends", "", "steps"], ["output"])]
graph_inputs = [helper.make_tensor_value_info("data", TensorProto.FLOAT, [1, 1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 1, 1, 1])]
constants = [numpy_helper.from_array(np.array([-1, 0, -9223372036854775807, 0], np.int64), "starts"),
             numpy_helper.from_array(np.array([-5, 1, -9223372036854775808, 1], np.int64), "ends"),
             numpy_helper.from_array(np.array([-1, 2, -3, 2], np.int64), "steps")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"data": np.array([1.0], np.float32).reshape(1, 1, 1, 1)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.array([1.0], np.float32).reshape(1, 1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
