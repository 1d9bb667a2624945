"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMulInteger+Cast+Mul int8/uint8/float16: error after MatMulIntegerToFloatFusion+FuseFp16InitializerToFp32NodeTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MatMulInteger", ["x1", "x2"], ["t4"]),
         helper.make_node("Cast", ["t4"], ["t5"], to=10),
         helper.make_node("Mul", ["x6", "x7"], ["t8"]),
         helper.make_node("Mul", ["t5", "t8"], ["t9"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.UINT8, [1]),
                helper.make_tensor_value_info("x1", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x6", TensorProto.FLOAT16, [])]
graph_outputs = [helper.make_tensor_value_info("t9", TensorProto.FLOAT16, [1])]
constants = [numpy_helper.from_array(np.array([1.0], np.float16), "x7")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.array([1], np.uint8), "x1": np.array([1], np.int8), "x6": np.array(1.0, np.float16)}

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
