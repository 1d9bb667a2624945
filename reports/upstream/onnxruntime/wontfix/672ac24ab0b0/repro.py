"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+AveragePool+QuantizeLinear uint8/float32: wrong value after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x1", "c4", "c5"], ["t5"]),
         helper.make_node("AveragePool", ["t5"], ["t7"], pads=[0, 3, 0, 0, 0, 0], kernel_shape=[1, 4, 1]),
         helper.make_node("QuantizeLinear", ["t7", "c11"], ["t8"])]
graph_inputs = [helper.make_tensor_value_info("c11", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c5", TensorProto.UINT8, []),
                helper.make_tensor_value_info("c4", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x1", TensorProto.UINT8, [1, 1, 1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.UINT8, [1, 1, 1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c11": np.array(1.0, np.float32),
         "c5": np.array(9, np.uint8),
         "c4": np.array(-9.223372e+18, np.float32),
         "x1": np.array([1], np.uint8).reshape(1, 1, 1, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([255], np.uint8).reshape(1, 1, 1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
