"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+MatMul float32/float64: wrong value after MatmulTransposeFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x3"], ["t14"], perm=[0, 2, 1]),
         helper.make_node("MatMul", ["t14", "x1"], ["t17"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("x3", TensorProto.FLOAT, [1, 2, 2])]
graph_outputs = [helper.make_tensor_value_info("t17", TensorProto.FLOAT, [1, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0, 1.0], np.float32), "x3": np.array([1.0, 1.0, 2.0, 1.0], np.float32).reshape(1, 2, 2)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[2.9999993, 1.9999995]], np.float32)
high = np.array([[3.0000007, 2.0000005]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
