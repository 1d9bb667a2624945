"""Fails while the bug is there, and exits 0 once it is fixed."""
# Gemm int64/uint64: wrong value with large values (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("Gemm", ["A", "B"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.INT64, [1, 2]),
                helper.make_tensor_value_info("B", TensorProto.INT64, [2, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.INT64, [1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([[9007199254740992, 1]], np.int64), "B": np.array([[1], [1]], np.int64)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.array([[9007199254740993]], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
