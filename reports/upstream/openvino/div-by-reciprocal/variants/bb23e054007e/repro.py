"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div float32: wrong value with constant B (openvino 2026.5.1)
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("Div", ["A", "B"], ["C"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.FLOAT, [2])]
graph_outputs = [helper.make_tensor_value_info("C", TensorProto.FLOAT, [2])]
constants = [numpy_helper.from_array(np.array([1.0, 3.4028235e+38], np.float32), "B")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([1.0, -9.223372e+18], np.float32)}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.99999976, -2.710506e-20], np.float32)
high = np.array([1.0000002, -2.710505e-20], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
