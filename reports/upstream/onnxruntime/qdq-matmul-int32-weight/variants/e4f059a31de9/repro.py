"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Gemm int32/float32/int8: error after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x8", "c5", "c6"], ["t3"]),
         helper.make_node("DequantizeLinear", ["c12", "c10", "c11"], ["t5"]),
         helper.make_node("Gemm", ["t3", "t5"], ["t6"])]
graph_inputs = [helper.make_tensor_value_info("c12", TensorProto.INT8, [1, 1]),
                helper.make_tensor_value_info("c6", TensorProto.INT32, []),
                helper.make_tensor_value_info("c5", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c11", TensorProto.INT8, []),
                helper.make_tensor_value_info("c10", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x8", TensorProto.INT32, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.FLOAT, [1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c12": np.array([[1]], np.int8),
         "c6": np.array(0, np.int32),
         "c5": np.array(1.0, np.float32),
         "c11": np.array(1, np.int8),
         "c10": np.array(1.0, np.float32),
         "x8": np.array([[1]], np.int32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[-3.526483e-38]], np.float32)
high = np.array([[3.526483e-38]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
