"""Fails while the bug is there, and exits 0 once it is fixed."""
# Range+Split: error on an empty tensor (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Range", ["c3", "c4", "c5"], ["t6"]),
         helper.make_node("Split", ["t6"], ["t7", "t8", "t9", "t10"])]
graph_inputs = []
graph_outputs = [helper.make_tensor_value_info("t7", TensorProto.INT64, [0])]
constants = [numpy_helper.from_array(np.array(9, np.int64), "c3"),
             numpy_helper.from_array(np.array(-9223372036854775808, np.int64), "c4"),
             numpy_helper.from_array(np.array(4611686018427387903, np.int64), "c5")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.zeros((0,), np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
