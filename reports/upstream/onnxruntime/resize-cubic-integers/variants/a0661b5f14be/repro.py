"""Fails while the bug is there, and exits 0 once it is fixed."""
# Resize int32/int8/uint8: error with input scales, mode=cubic (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Resize", ["X", "", "scales"], ["Y"], mode="cubic")]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.INT32, [1, 1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.INT32, [1, 1, 1, 3])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0, 1.0, 3.0], np.float32), "scales")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1], np.int32).reshape(1, 1, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-2147483648, -2147483648, -2147483648], np.int32).reshape(1, 1, 1, 3)
high = np.array([2147483647, 2147483647, 2147483647], np.int32).reshape(1, 1, 1, 3)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
