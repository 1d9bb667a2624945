"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear+DequantizeLinear float32/int8: error with several scales after QDQS8ToU8Transformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("QuantizeLinear", ["x2", "c15", "c16"], ["t20"]),
         helper.make_node("DequantizeLinear", ["t20", "x21", "c22"], ["t23"], block_size=2)]
graph_inputs = [helper.make_tensor_value_info("x21", TensorProto.FLOAT, [1, 1]),
                helper.make_tensor_value_info("c15", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("t23", TensorProto.FLOAT, [1, 1])]
constants = [numpy_helper.from_array(np.array(1, np.int8), "c16"),
             numpy_helper.from_array(np.array([[1]], np.int8), "c22")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"x21": np.array([[1.0]], np.float32), "c15": np.array(1.0, np.float32), "x2": np.array([[1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.9999993]], np.float32)
high = np.array([[1.0000007]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
