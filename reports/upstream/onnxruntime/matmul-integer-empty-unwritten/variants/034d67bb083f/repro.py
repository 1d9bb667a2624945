"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+MatMul uint8/float32: unwritten output on an empty tensor after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import ctypes, os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["c8", "c6"], ["t9"]),
         helper.make_node("MatMul", ["t5", "t9"], ["t10"])]
graph_inputs = [helper.make_tensor_value_info("c8", TensorProto.UINT8, [0, 1]),
                helper.make_tensor_value_info("c6", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x4", TensorProto.UINT8, [0])]
graph_outputs = [helper.make_tensor_value_info("t10", TensorProto.FLOAT, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c8": np.zeros((0, 1), np.uint8),
         "c6": np.array(1.0, np.float32),
         "c1": np.array(1.0, np.float32),
         "x4": np.zeros((0,), np.uint8)}

ctypes.CDLL(None).mallopt(-6, 0x5A)  # M_PERTURB: makes glibc show uninitialised memory
options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-2.3509887e-38], np.float32)
high = np.array([2.3509887e-38], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
