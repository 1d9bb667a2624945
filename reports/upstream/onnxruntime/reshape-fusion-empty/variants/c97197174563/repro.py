"""Fails while the bug is there, and exits 0 once it is fixed."""
# Unsqueeze+Concat+Reshape: error at run on an empty tensor after ReshapeFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Unsqueeze", ["x1", "c2"], ["t3"]),
         helper.make_node("Neg", ["x2"], ["t9"]),
         helper.make_node("Concat", ["t9", "x4"], ["t15"], axis=0),
         helper.make_node("Reshape", ["t3", "t15"], ["t18"])]
graph_inputs = [helper.make_tensor_value_info("c2", TensorProto.INT64, [1]),
                helper.make_tensor_value_info("x1", TensorProto.BOOL, [0, 1]),
                helper.make_tensor_value_info("x2", TensorProto.INT64, [1])]
graph_outputs = [helper.make_tensor_value_info("t18", TensorProto.BOOL, [2, 0])]
constants = [numpy_helper.from_array(np.array([0], np.int64), "x4")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c2": np.array([-3], np.int64), "x1": np.zeros((0, 1), bool), "x2": np.array([-2], np.int64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.zeros((2, 0), bool)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
