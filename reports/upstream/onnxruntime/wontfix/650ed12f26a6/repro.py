"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Conv+QuantizeLinear uint8/float32/int32: wrong value after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["c8", "c6"], ["t9"]),
         helper.make_node("DequantizeLinear", ["c11", "c10"], ["t12"]),
         helper.make_node("Conv", ["t5", "t9", "t12"], ["t13"]),
         helper.make_node("QuantizeLinear", ["t13", "c14"], ["t16"])]
graph_inputs = [helper.make_tensor_value_info("c14", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c11", TensorProto.INT32, [1]),
                helper.make_tensor_value_info("c8", TensorProto.UINT8, [1, 1, 1]),
                helper.make_tensor_value_info("x4", TensorProto.UINT8, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t16", TensorProto.UINT8, [1, 1, 1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c1"),
             numpy_helper.from_array(np.array(0.25, np.float32), "c6"),
             numpy_helper.from_array(np.array(0.25, np.float32), "c10")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c14": np.array(1.0, np.float32),
         "c11": np.array([2147483647], np.int32),
         "c8": np.array([1], np.uint8).reshape(1, 1, 1),
         "x4": np.array([1], np.uint8).reshape(1, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([255], np.uint8).reshape(1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
