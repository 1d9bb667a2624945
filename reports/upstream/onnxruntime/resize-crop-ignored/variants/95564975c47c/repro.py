"""Fails while the bug is there, and exits 0 once it is fixed."""
# Resize: wrong value with coordinate_transformation_mode=tf_crop_and_resize, input roi, input sizes, mode=linear (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Resize", ["X", "roi", "", "sizes"], ["Y"], mode="linear", coordinate_transformation_mode="tf_crop_and_resize")]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 2])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [4, 2])]
constants = [numpy_helper.from_array(np.array([0.0, 0.25, 0.75, 1.0], np.float32), "roi"),
             numpy_helper.from_array(np.array([4, 2], np.int64), "sizes")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([[2.0, 1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.full((4, 2), -2.1158898e-37, np.float32)
high = np.array([[1.750037, 1.0000309], [1.750037, 1.0000309], [1.750037, 1.0000309], [1.750037, 1.0000309]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
