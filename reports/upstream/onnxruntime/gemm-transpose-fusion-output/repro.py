"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+Gemm: error at run after GemmTransposeFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x2"], ["t5"]),
         helper.make_node("Gemm", ["x3", "t5"], ["t6"]),
         helper.make_node("Transpose", ["t6"], ["t7"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1, 1]),
                helper.make_tensor_value_info("x3", TensorProto.FLOAT, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("t7", TensorProto.FLOAT, [1, 1]),
                 helper.make_tensor_value_info("t6", TensorProto.FLOAT, [1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.array([[1.0]], np.float32), "x3": np.array([[1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.9999998]], np.float32)
high = np.array([[1.0000001]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
