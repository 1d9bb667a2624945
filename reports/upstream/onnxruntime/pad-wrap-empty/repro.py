"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pad: error on an empty tensor (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pad", ["data", "pads"], ["output"], mode="wrap")]
graph_inputs = [helper.make_tensor_value_info("data", TensorProto.FLOAT, [0])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [0])]
constants = [numpy_helper.from_array(np.array([0, 0], np.int64), "pads")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()
feeds = {"data": np.zeros((0,), np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.zeros((0,), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
