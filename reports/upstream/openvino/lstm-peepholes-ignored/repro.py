"""Fails while the bug is there, and exits 0 once it is fixed."""
# LSTM: wrong value with input P (openvino 2026.5.1)
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("LSTM", ["X", "W", "R", "", "", "", "", "P"], ["Y", "Y_h", "Y_c"], hidden_size=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1, 1]),
                helper.make_tensor_value_info("W", TensorProto.FLOAT, [1, 4, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT, [1, 4, 1]),
                helper.make_tensor_value_info("P", TensorProto.FLOAT, [1, 3])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, 1, 1, 1]),
                 helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 1]),
                 helper.make_tensor_value_info("Y_c", TensorProto.FLOAT, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1.0], np.float32).reshape(1, 1, 1),
         "W": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 4, 1),
         "R": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 4, 1),
         "P": np.array([[1.0, 1.0, 1.0]], np.float32)}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.41754818], np.float32).reshape(1, 1, 1, 1)
high = np.array([0.41755307], np.float32).reshape(1, 1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
