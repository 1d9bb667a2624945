"""Fails while the bug is there, and exits 0 once it is fixed."""
# LSTM float32: wrong value with activations=Affine, activations=LeakyRelu, default alpha or beta (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("LSTM", ["X", "W", "R", "", "", "", "", "P"], ["Y", "Y_h", "Y_c"], activations=["Affine", "LeakyRelu", "Tanh"], hidden_size=1, activation_alpha=[0.1875], activation_beta=[0.5])]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [2, 1, 1]),
                helper.make_tensor_value_info("W", TensorProto.FLOAT, [1, 4, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT, [1, 4, 1]),
                helper.make_tensor_value_info("P", TensorProto.FLOAT, [1, 3])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [2, 1, 1, 1]),
                 helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 1]),
                 helper.make_tensor_value_info("Y_c", TensorProto.FLOAT, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([-1.8446743e+19, 1.0], np.float32).reshape(2, 1, 1),
         "W": np.array([-2047.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 4, 1),
         "R": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 4, 1),
         "P": np.array([[1.0, 1.0, 1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([2.448828e+38, -np.inf], np.float32).reshape(2, 1, 1, 1)
high = np.array([np.inf, np.inf], np.float32).reshape(2, 1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high) | (low == -np.inf) & (high == np.inf)), f"got {y}, expected from {low} to {high}"
print("passed")
