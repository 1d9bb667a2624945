"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pow+Mul+Add+Tanh float32: error at run after FastGeluFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pow", ["x2", "c6"], ["t7"]),
         helper.make_node("Mul", ["t7", "c4"], ["t8"]),
         helper.make_node("Add", ["x2", "t8"], ["t9"]),
         helper.make_node("Mul", ["t9", "c5"], ["t10"]),
         helper.make_node("Tanh", ["t10"], ["t11"]),
         helper.make_node("Add", ["t11", "c13"], ["t14"]),
         helper.make_node("Mul", ["c12", "x2"], ["t15"]),
         helper.make_node("Mul", ["t15", "t14"], ["t16"]),
         helper.make_node("Neg", ["t16"], ["t17"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t17", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array(0.044715, np.float32), "c4"),
             numpy_helper.from_array(np.array(0.7978846, np.float32), "c5"),
             numpy_helper.from_array(np.array(3.0, np.float32), "c6"),
             numpy_helper.from_array(np.array([0.5], np.float32), "c12"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c13")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-0.841193], np.float32)
high = np.array([-0.841191], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
