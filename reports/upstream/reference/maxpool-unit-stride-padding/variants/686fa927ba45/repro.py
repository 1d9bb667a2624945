"""Fails while the bug is there, and exits 0 once it is fixed."""
# MaxPool: error with auto_pad=SAME (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("MaxPool", ["X"], ["Y"], kernel_shape=[1], auto_pad="SAME_UPPER")]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1.0], np.float32).reshape(1, 1, 1)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
expected = np.array([1.0], np.float32).reshape(1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
