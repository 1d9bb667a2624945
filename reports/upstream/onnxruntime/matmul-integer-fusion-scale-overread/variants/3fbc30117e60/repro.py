"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMulInteger+Cast+Mul int8/float32: wrong shape after MatMulIntegerToFloatFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("MatMulInteger", ["c6", "x7"], ["t14"]),
         helper.make_node("Cast", ["t14"], ["t15"], to=1),
         helper.make_node("Mul", ["x16", "c17"], ["t18"]),
         helper.make_node("Mul", ["t15", "t18"], ["t19"])]
graph_inputs = [helper.make_tensor_value_info("c17", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("c6", TensorProto.INT8, [2, 1]),
                helper.make_tensor_value_info("x7", TensorProto.INT8, [1, 1]),
                helper.make_tensor_value_info("x16", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t19", TensorProto.FLOAT, [2, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c17": np.array([1.0, 1.0], np.float32),
         "c6": np.array([[1], [1]], np.int8),
         "x7": np.array([[1]], np.int8),
         "x16": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.99999976, 0.99999976], [0.99999976, 0.99999976]], np.float32)
high = np.array([[1.0000002, 1.0000002], [1.0000002, 1.0000002]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
