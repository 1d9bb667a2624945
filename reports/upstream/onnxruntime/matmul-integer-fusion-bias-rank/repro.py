"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMulInteger+Cast+Mul+Add int8/float32: wrong shape after MatMulIntegerToFloatFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MatMulInteger", ["x3", "c4"], ["t6"]),
         helper.make_node("Cast", ["t6"], ["t7"], to=1),
         helper.make_node("Mul", ["c8", "c9"], ["t10"]),
         helper.make_node("Mul", ["t7", "t10"], ["t11"]),
         helper.make_node("Add", ["t11", "c12"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("c9", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("c4", TensorProto.INT8, [1, 2]),
                helper.make_tensor_value_info("x3", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("c8", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.FLOAT, [1, 2])]
constants = [numpy_helper.from_array(np.array([[1.0, 1.0]], np.float32), "c12")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c9": np.array([1.0], np.float32),
         "c4": np.array([[1, 1]], np.int8),
         "x3": np.array([1], np.int8),
         "c8": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[1.9999993, 1.9999993]], np.float32)
high = np.array([[2.0000007, 2.0000007]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
