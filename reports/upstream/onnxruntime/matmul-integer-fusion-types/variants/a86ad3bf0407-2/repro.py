"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMulInteger+Cast+Mul int8/float64: error after MatMulIntegerToFloatFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("MatMulInteger", ["x1", "x2"], ["t5"]),
         helper.make_node("Cast", ["t5"], ["t6"], to=11),
         helper.make_node("Mul", ["x7", "c8"], ["t9"]),
         helper.make_node("Mul", ["t6", "t9"], ["t10"])]
graph_inputs = [helper.make_tensor_value_info("c8", TensorProto.DOUBLE, [1]),
                helper.make_tensor_value_info("x2", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x1", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x7", TensorProto.DOUBLE, [])]
graph_outputs = [helper.make_tensor_value_info("t10", TensorProto.DOUBLE, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c8": np.array([1.0], np.float64),
         "x2": np.array([1], np.int8),
         "x1": np.array([1], np.int8),
         "x7": np.array(1.0, np.float64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999999999999996], np.float64)
high = np.array([1.0000000000000004], np.float64)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
