"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear+DequantizeLinear float32/int8: error after QDQS8ToU8Transformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"], output_dtype=3),
         helper.make_node("DequantizeLinear", ["q", "x1", "x2"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("s", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array(1, np.int8), "z"), numpy_helper.from_array(np.array(1, np.int8), "x2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"s": np.array(1.0, np.float32), "x": np.array([1.0], np.float32), "x1": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999993], np.float32)
high = np.array([1.0000007], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
