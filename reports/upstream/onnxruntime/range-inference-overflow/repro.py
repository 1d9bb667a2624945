"""Fails while the bug is there, and exits 0 once it is fixed."""
# Range+Add: error with large values (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Range", ["c5", "c6", "c7"], ["t8"]), helper.make_node("Add", ["t8", "x1"], ["t10"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.INT64, [2])]
graph_outputs = [helper.make_tensor_value_info("t10", TensorProto.INT64, [2])]
constants = [numpy_helper.from_array(np.array(-3, np.int64), "c5"),
             numpy_helper.from_array(np.array(9223372036854775807, np.int64), "c6"),
             numpy_helper.from_array(np.array(9223372036854775807, np.int64), "c7")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1, 1], np.int64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([-2, 9223372036854775805], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
