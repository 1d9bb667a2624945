"""Fails while the bug is there, and exits 0 once it is fixed."""
# Relu+Clip float64/int32/int64/int8/int16: error after FuseReluClip (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Relu", ["x"], ["r"]), helper.make_node("Clip", ["r", "lo"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.DOUBLE, [1])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.DOUBLE, [1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float64), "lo")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.array([1.0], np.float64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([1.0], np.float64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
