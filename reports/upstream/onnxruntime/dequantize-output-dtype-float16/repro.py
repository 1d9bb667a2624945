"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear int32/float16: error with output_dtype (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "x5"], ["t7"], output_dtype=10)]
graph_inputs = [helper.make_tensor_value_info("x4", TensorProto.INT32, [1]),
                helper.make_tensor_value_info("x5", TensorProto.FLOAT16, [])]
graph_outputs = [helper.make_tensor_value_info("t7", TensorProto.FLOAT16, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 28)], ir_version=14).SerializeToString()
feeds = {"x4": np.array([1], np.int32), "x5": np.array(1.0, np.float16)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.998], np.float16)
high = np.array([1.002], np.float16)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
