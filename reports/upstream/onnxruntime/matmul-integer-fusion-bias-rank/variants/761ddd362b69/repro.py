"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMulInteger+Cast+Mul+Add int8/float32: error at run after MatMulIntegerToFloatFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MatMulInteger", ["c3", "x2"], ["t9"]),
         helper.make_node("Cast", ["t9"], ["t10"], to=1),
         helper.make_node("Mul", ["c9", "c10"], ["t13"]),
         helper.make_node("Mul", ["t10", "t13"], ["t15"]),
         helper.make_node("Add", ["t15", "c13"], ["t16"])]
graph_inputs = [helper.make_tensor_value_info("c10", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("c3", TensorProto.INT8, [2]),
                helper.make_tensor_value_info("c9", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x2", TensorProto.INT8, [2, 1])]
graph_outputs = [helper.make_tensor_value_info("t16", TensorProto.FLOAT, [2])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0], np.float32), "c13")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c10": np.array([1.0], np.float32),
         "c3": np.array([1, 1], np.int8),
         "c9": np.array(1.0, np.float32),
         "x2": np.array([[1], [1]], np.int8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([2.9999988, 2.9999988], np.float32)
high = np.array([3.0000012, 3.0000012], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
