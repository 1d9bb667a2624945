"""Fails while the bug is there, and exits 0 once it is fixed."""
# LSTM: wrong value with activations=Softplus (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("LSTM", ["X", "W", "R"], ["Y", "Y_h", "Y_c"], activations=["Softplus", "Tanh", "Tanh"], hidden_size=2)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [3, 1, 1]),
                helper.make_tensor_value_info("W", TensorProto.FLOAT, [1, 8, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT, [1, 8, 2])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [3, 1, 1, 2]),
                 helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 2]),
                 helper.make_tensor_value_info("Y_c", TensorProto.FLOAT, [1, 1, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([-2.5, 1.0, 1.0], np.float32).reshape(3, 1, 1),
         "W": np.array([1.0, -0.5, 1.0, -4.0, 1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 8, 1),
         "R": np.array([-4.0, -0.5, 0.0, -2.0, 4.0, -3.0, 0.0, 2.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 8, 2)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[2])  # low and high allow for rounding
low = np.array([-113.11689, -0.47408715], np.float32).reshape(1, 1, 2)
high = np.array([-113.11528, -0.47406682], np.float32).reshape(1, 1, 2)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
