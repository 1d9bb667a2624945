"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Gemm int8/float32/int32: wrong value after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["a", "s", "z"], ["A"]),
         helper.make_node("DequantizeLinear", ["b", "x1", "x2"], ["B"]),
         helper.make_node("DequantizeLinear", ["c", "t"], ["C"]),
         helper.make_node("Gemm", ["A", "B", "C"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("c", TensorProto.INT32, [1]),
                helper.make_tensor_value_info("z", TensorProto.INT8, []),
                helper.make_tensor_value_info("t", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("s", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("a", TensorProto.INT8, [1, 1]),
                helper.make_tensor_value_info("b", TensorProto.INT8, [1, 1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x2", TensorProto.INT8, [])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c": np.array([1], np.int32),
         "z": np.array(1, np.int8),
         "t": np.array(1.0, np.float32),
         "s": np.array(1.0, np.float32),
         "a": np.array([[1]], np.int8),
         "b": np.array([[1]], np.int8),
         "x1": np.array(0.5, np.float32),
         "x2": np.array(1, np.int8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.9999995]], np.float32)
high = np.array([[1.0000005]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
