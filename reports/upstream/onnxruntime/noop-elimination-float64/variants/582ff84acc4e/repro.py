"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div float64: wrong value after NoopElimination (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x"], ["t"]),
         helper.make_node("Div", ["t", "c"], ["u"]),
         helper.make_node("Neg", ["u"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.DOUBLE, [1])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.DOUBLE, [1])]
constants = [numpy_helper.from_array(np.array([1.000000001], np.float64), "c")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.array([1.0], np.float64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999999989999996], np.float64)
high = np.array([0.9999999990000004], np.float64)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
