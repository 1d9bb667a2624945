"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMul+Div float64: error on infinity after MatMulScaleFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MatMul", ["a", "b"], ["t"]), helper.make_node("Div", ["t", "c"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("a", TensorProto.DOUBLE, [1]),
                helper.make_tensor_value_info("b", TensorProto.DOUBLE, [1])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.DOUBLE, [])]
constants = [numpy_helper.from_array(np.array(0.0, np.float64), "c")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"a": np.array([1.0], np.float64), "b": np.array([1.0], np.float64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array(np.inf, np.float64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
