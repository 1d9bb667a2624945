"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+Pad: wrong shape on an empty tensor after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x"], ["t"], perm=[2, 0, 1]),
         helper.make_node("Pad", ["t", "p", "", "a"], ["u"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [0, 2, 1])]
graph_outputs = [helper.make_tensor_value_info("u", TensorProto.FLOAT, [1, 1, 3])]
constants = [numpy_helper.from_array(np.array([0, 1, 0, 0, 0, 1], np.int64), "p"),
             numpy_helper.from_array(np.array([0, 2, 1], np.int64), "a")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8).SerializeToString()
feeds = {"x": np.zeros((0, 2, 1), np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([0.0, 0.0, 0.0], np.float32).reshape(1, 1, 3)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
