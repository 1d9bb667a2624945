"""Fails while the bug is there, and exits 0 once it is fixed."""
# Expand: wrong shape on an empty tensor after ExpandElimination (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x1"], ["t11"]),
         helper.make_node("Expand", ["t11", "c12"], ["t13"]),
         helper.make_node("Neg", ["t13"], ["t16"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t16", TensorProto.FLOAT, [0, 1, 1])]
constants = [numpy_helper.from_array(np.array([0, 1, 1], np.int64), "c12")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0], np.float32).reshape(1, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.zeros((0, 1, 1), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
