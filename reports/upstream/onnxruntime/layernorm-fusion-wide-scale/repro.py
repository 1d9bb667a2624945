"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pow+ReduceMean+Add+Sqrt+Div+Mul: error at run after SimplifiedLayerNormFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pow", ["x2", "c2"], ["t3"]),
         helper.make_node("ReduceMean", ["t3", "c4"], ["t5"]),
         helper.make_node("Add", ["t5", "c6"], ["t7"]),
         helper.make_node("Sqrt", ["t7"], ["t8"]),
         helper.make_node("Div", ["x2", "t8"], ["t9"]),
         helper.make_node("Mul", ["t9", "c11"], ["t12"])]
graph_inputs = [helper.make_tensor_value_info("c11", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t12", TensorProto.FLOAT, [2])]
constants = [numpy_helper.from_array(np.array(2.0, np.float32), "c2"),
             numpy_helper.from_array(np.array([-1], np.int64), "c4"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c6")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8).SerializeToString()
feeds = {"c11": np.array([1.0, 1.0], np.float32), "x2": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.7071061, 0.7071061], np.float32)
high = np.array([0.7071074, 0.7071074], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
