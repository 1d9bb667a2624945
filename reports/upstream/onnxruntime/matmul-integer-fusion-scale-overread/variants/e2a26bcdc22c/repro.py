"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMulInteger+Cast+Mul int8/float32: SIGFPE on an empty tensor after MatMulIntegerToFloatFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("MatMulInteger", ["x1", "c2"], ["t4"]),
         helper.make_node("Cast", ["t4"], ["t5"], to=1),
         helper.make_node("Mul", ["x8", "x9"], ["t11"]),
         helper.make_node("Mul", ["t5", "t11"], ["t12"])]
graph_inputs = [helper.make_tensor_value_info("c2", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x1", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x8", TensorProto.FLOAT, [0, 2]),
                helper.make_tensor_value_info("x9", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t12", TensorProto.FLOAT, [0, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c2": np.array([1], np.int8),
         "x1": np.array([1], np.int8),
         "x8": np.zeros((0, 2), np.float32),
         "x9": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.zeros((0, 2), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
