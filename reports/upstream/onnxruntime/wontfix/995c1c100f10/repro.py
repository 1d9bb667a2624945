"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Add+QuantizeLinear uint8/float32: wrong value after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["x8", "c7"], ["t9"]),
         helper.make_node("Add", ["t5", "t9"], ["t10"]),
         helper.make_node("QuantizeLinear", ["t10", "x11"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("c7", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x4", TensorProto.UINT8, [1]),
                helper.make_tensor_value_info("x8", TensorProto.UINT8, [1]),
                helper.make_tensor_value_info("x11", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.UINT8, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c7": np.array(1.0, np.float32),
         "c1": np.array(1.0, np.float32),
         "x4": np.array([1], np.uint8),
         "x8": np.array([1], np.uint8),
         "x11": np.array(1.0842022e-19, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([255], np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
