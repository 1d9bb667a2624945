"""Fails while the bug is there, and exits 0 once it is fixed."""
# LayerNormalization float16: error on an empty tensor (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("LayerNormalization", ["x2", "x1", "x3"], ["t4"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.FLOAT16, [0, 1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT16, [1])]
graph_outputs = [helper.make_tensor_value_info("t4", TensorProto.FLOAT16, [0, 1])]
constants = [numpy_helper.from_array(np.zeros((0, 1), np.float16), "x3")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.zeros((0, 1), np.float16), "x1": np.array([1.0], np.float16)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.zeros((0, 1), np.float16)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
