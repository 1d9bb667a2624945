"""Fails while the bug is there, and exits 0 once it is fixed."""
# BatchNormalization float32/float64: wrong value with training_mode=1, a shared operand (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("BatchNormalization", ["X", "scale", "input_var", "input_mean", "input_var"], ["Y", "running_mean", "running_var"], training_mode=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("scale", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("input_mean", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array([1.0], np.float32), "input_var")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1.0], np.float32),
         "scale": np.array([1.0], np.float32),
         "input_mean": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9997035], np.float32)
high = np.array([1.0002965], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
