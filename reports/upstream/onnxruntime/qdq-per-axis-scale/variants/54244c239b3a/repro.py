"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+MatMul uint8/float32: wrong value with several scales after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x", "sx"], ["d"]),
         helper.make_node("DequantizeLinear", ["w", "sw"], ["e"]),
         helper.make_node("MatMul", ["d", "e"], ["m"])]
graph_inputs = [helper.make_tensor_value_info("sw", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("sx", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("w", TensorProto.UINT8, [2, 1]),
                helper.make_tensor_value_info("x", TensorProto.UINT8, [2, 2])]
graph_outputs = [helper.make_tensor_value_info("m", TensorProto.FLOAT, [2, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"sw": np.array(1.0, np.float32),
         "sx": np.array([1.0, 1.0], np.float32),
         "w": np.array([[1], [1]], np.uint8),
         "x": np.array([[1, 1], [1, 9]], np.uint8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[1.9999986], [9.999993]], np.float32)
high = np.array([[2.0000014], [10.000007]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
