"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+AveragePool+QuantizeLinear uint8/float32: error after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x3", "c4"], ["t7"]),
         helper.make_node("AveragePool", ["t7"], ["t8"], dilations=[1], kernel_shape=[1]),
         helper.make_node("QuantizeLinear", ["t8", "c9"], ["t11"])]
graph_inputs = [helper.make_tensor_value_info("c9", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c4", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x3", TensorProto.UINT8, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t11", TensorProto.UINT8, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()
feeds = {"c9": np.array(1.0, np.float32),
         "c4": np.array(1.0, np.float32),
         "x3": np.array([1], np.uint8).reshape(1, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([1], np.uint8).reshape(1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
