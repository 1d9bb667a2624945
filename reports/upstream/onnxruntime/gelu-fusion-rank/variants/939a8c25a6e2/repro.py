"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div+Erf+Add+Mul float32: wrong shape after GeluFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Div", ["x1", "c2"], ["t3"]),
         helper.make_node("Erf", ["t3"], ["t4"]),
         helper.make_node("Add", ["t4", "c6"], ["t7"]),
         helper.make_node("Mul", ["t7", "x1"], ["t8"]),
         helper.make_node("Mul", ["t8", "c5"], ["t9"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t9", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array(1.4142135, np.float32), "c2"),
             numpy_helper.from_array(np.array([0.5], np.float32), "c5"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c6")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.84134275], np.float32)
high = np.array([0.8413468], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
