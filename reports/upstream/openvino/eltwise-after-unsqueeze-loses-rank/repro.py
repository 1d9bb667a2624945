"""Fails while the bug is there, and exits 0 once it is fixed."""
# Unsqueeze+Mul float32/float16/int32/int64/int16/uint16/uint32/uint64: wrong shape with Mul constant B (openvino 2026.5.1)
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("Unsqueeze", ["x1", "c6"], ["t7"]), helper.make_node("Mul", ["t7", "x2"], ["t11"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t11", TensorProto.FLOAT, [1, 1, 1])]
constants = [numpy_helper.from_array(np.array([-2], np.int64), "c6"),
             numpy_helper.from_array(np.array([1.0], np.float32).reshape(1, 1, 1), "x2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0], np.float32)}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999999], np.float32).reshape(1, 1, 1)
high = np.array([1.0000001], np.float32).reshape(1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
