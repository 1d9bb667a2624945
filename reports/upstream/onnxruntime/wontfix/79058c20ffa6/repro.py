"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Mul+QuantizeLinear int8/float32: wrong value after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["x7", "x1"], ["t8"]),
         helper.make_node("Mul", ["t5", "t8"], ["t9"]),
         helper.make_node("QuantizeLinear", ["t9", "x10", "c11"], ["t12"])]
graph_inputs = [helper.make_tensor_value_info("c11", TensorProto.INT8, []),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x4", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x7", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x10", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t12", TensorProto.INT8, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c11": np.array(1, np.int8),
         "c1": np.array(1.1, np.float32),
         "x4": np.array([-29], np.int8),
         "x7": np.array([19], np.int8),
         "x10": np.array(-2.9468848e-07, np.float32),
         "x1": np.array(1.1, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([127], np.int8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
