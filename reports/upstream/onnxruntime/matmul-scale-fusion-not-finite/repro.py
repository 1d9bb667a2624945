"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMul+Mul float64: error on infinity after MatMulScaleFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MatMul", ["x8", "c9"], ["t10"]), helper.make_node("Mul", ["t10", "c11"], ["t12"])]
graph_inputs = [helper.make_tensor_value_info("c9", TensorProto.DOUBLE, [1]),
                helper.make_tensor_value_info("x8", TensorProto.DOUBLE, [1])]
graph_outputs = [helper.make_tensor_value_info("t12", TensorProto.DOUBLE, [])]
constants = [numpy_helper.from_array(np.array(np.inf, np.float64), "c11")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c9": np.array([1.0], np.float64), "x8": np.array([1.0], np.float64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array(np.inf, np.float64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
