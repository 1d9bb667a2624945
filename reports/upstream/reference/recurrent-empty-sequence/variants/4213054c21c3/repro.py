"""Fails while the bug is there, and exits 0 once it is fixed."""
# GRU: error with seq_length=0 (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("GRU", ["X", "W", "R"], ["Y", "Y_h"], hidden_size=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [0, 1, 1]),
                helper.make_tensor_value_info("W", TensorProto.FLOAT, [1, 3, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT, [1, 3, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [0, 1, 1, 1]),
                 helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.zeros((0, 1, 1), np.float32),
         "W": np.array([1.0, 1.0, 1.0], np.float32).reshape(1, 3, 1),
         "R": np.array([1.0, 1.0, 1.0], np.float32).reshape(1, 3, 1)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.zeros((0, 1, 1, 1), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
