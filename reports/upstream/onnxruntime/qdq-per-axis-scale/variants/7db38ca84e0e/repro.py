"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+MatMul uint8/float32/int8: error with several scales after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x2", "c10", "c11"], ["t12"]),
         helper.make_node("DequantizeLinear", ["c9", "c7"], ["t13"]),
         helper.make_node("MatMul", ["t12", "t13"], ["t14"])]
graph_inputs = [helper.make_tensor_value_info("c11", TensorProto.UINT8, [2]),
                helper.make_tensor_value_info("c10", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("c9", TensorProto.INT8, [2, 1]),
                helper.make_tensor_value_info("c7", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x2", TensorProto.UINT8, [1, 2])]
graph_outputs = [helper.make_tensor_value_info("t14", TensorProto.FLOAT, [1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c11": np.array([1, 1], np.uint8),
         "c10": np.array([1.0, 1.0], np.float32),
         "c9": np.array([[1], [1]], np.int8),
         "c7": np.array(1.0, np.float32),
         "x2": np.array([[1, 1]], np.uint8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[-4.7019774e-38]], np.float32)
high = np.array([[4.7019774e-38]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
