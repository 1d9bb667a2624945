"""Fails while the bug is there, and exits 0 once it is fixed."""
# Flatten: error on an empty tensor (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("Flatten", ["input"], ["output"])]
graph_inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, [0])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [0, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"input": np.zeros((0,), np.float32)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.zeros((0, 1), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
