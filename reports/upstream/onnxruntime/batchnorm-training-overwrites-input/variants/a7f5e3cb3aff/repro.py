"""Fails while the bug is there, and exits 0 once it is fixed."""
# BatchNormalization float16: wrong value with training_mode=1, a shared operand (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("BatchNormalization", ["X", "input_var", "B", "input_mean", "input_var"], ["Y", "running_mean", "running_var"], training_mode=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT16, [2, 1]),
                helper.make_tensor_value_info("input_var", TensorProto.FLOAT16, [1]),
                helper.make_tensor_value_info("B", TensorProto.FLOAT16, [1]),
                helper.make_tensor_value_info("input_mean", TensorProto.FLOAT16, [1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT16, [2, 1]),
                 helper.make_tensor_value_info("running_mean", TensorProto.FLOAT16, [1]),
                 helper.make_tensor_value_info("running_var", TensorProto.FLOAT16, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([[1.0], [0.2]], np.float16),
         "input_var": np.array([1.0], np.float16),
         "B": np.array([1.0], np.float16),
         "input_mean": np.array([1.0], np.float16)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[1.9795], [-0.01666]], np.float16)
high = np.array([[2.02], [0.01665]], np.float16)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
