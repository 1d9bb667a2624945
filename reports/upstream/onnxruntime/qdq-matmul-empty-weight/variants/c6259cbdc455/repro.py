"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Gemm int8/float32: error on an empty tensor after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["c6", "c4"], ["t7"]), helper.make_node("Gemm", ["x3", "t7"], ["t11"])]
graph_inputs = [helper.make_tensor_value_info("x3", TensorProto.FLOAT, [1, 0])]
graph_outputs = [helper.make_tensor_value_info("t11", TensorProto.FLOAT, [1, 1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c4"),
             numpy_helper.from_array(np.zeros((0, 1), np.int8), "c6")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x3": np.zeros((1, 0), np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[-2.3509887e-38]], np.float32)
high = np.array([[2.3509887e-38]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
