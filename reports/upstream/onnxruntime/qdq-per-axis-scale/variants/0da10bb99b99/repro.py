"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Gemm int8/float32: wrong value with several scales after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x", "sx", "zx"], ["d"]),
         helper.make_node("DequantizeLinear", ["w", "sw", "zw"], ["e"], axis=0),
         helper.make_node("Gemm", ["d", "e"], ["m"])]
graph_inputs = [helper.make_tensor_value_info("zw", TensorProto.INT8, [2]),
                helper.make_tensor_value_info("sw", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("zx", TensorProto.INT8, []),
                helper.make_tensor_value_info("sx", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("w", TensorProto.INT8, [2, 2]),
                helper.make_tensor_value_info("x", TensorProto.INT8, [1, 2])]
graph_outputs = [helper.make_tensor_value_info("m", TensorProto.FLOAT, [1, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"zw": np.array([1, 1], np.int8),
         "sw": np.array([1.0, 2.0], np.float32),
         "zx": np.array(1, np.int8),
         "sx": np.array(1.0, np.float32),
         "w": np.array([[1, 1], [7, 1]], np.int8),
         "x": np.array([[1, 4]], np.int8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[35.999966, -4.7019774e-38]], np.float32)
high = np.array([[36.000034, 4.7019774e-38]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
