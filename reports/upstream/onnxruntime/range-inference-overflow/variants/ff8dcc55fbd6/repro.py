"""Fails while the bug is there, and exits 0 once it is fixed."""
# Range+Add: error with large tensor (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Range", ["c11", "c12", "c13"], ["t14"]), helper.make_node("Add", ["t14", "x2"], ["t18"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.INT64, [9])]
graph_outputs = [helper.make_tensor_value_info("t18", TensorProto.INT64, [9])]
constants = [numpy_helper.from_array(np.array(0, np.int64), "c11"),
             numpy_helper.from_array(np.array(9223372036854775807, np.int64), "c12"),
             numpy_helper.from_array(np.array(1152921504606846975, np.int64), "c13")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.full((9,), 1, np.int64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([1, 1152921504606846976, 2305843009213693951, 3458764513820540926, 4611686018427387901, 5764607523034234876, 6917529027641081851, 8070450532247928826, 9223372036854775801], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
