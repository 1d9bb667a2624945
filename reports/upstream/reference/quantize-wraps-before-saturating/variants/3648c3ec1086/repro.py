"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear: wrong value (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("QuantizeLinear", ["x", "y_scale"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("y_scale", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.UINT8, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.array([-4.0], np.float32), "y_scale": np.array(-3.0696156e-25, np.float32)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.array([255], np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
