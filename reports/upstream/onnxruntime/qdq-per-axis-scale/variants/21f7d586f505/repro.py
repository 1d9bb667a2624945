"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+MatMul int8/float32: error on an empty tensor, several scales after QDQS8ToU8Transformer+QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x1", "c2"], ["t5"]),
         helper.make_node("DequantizeLinear", ["c8", "c4"], ["t6"], axis=0),
         helper.make_node("MatMul", ["t5", "t6"], ["t7"])]
graph_inputs = [helper.make_tensor_value_info("c4", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("c8", TensorProto.INT8, [2, 0]),
                helper.make_tensor_value_info("c2", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t7", TensorProto.FLOAT, [0])]
constants = [numpy_helper.from_array(np.array([1, 67], np.int8), "x1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c4": np.array([1.0, 1.0], np.float32), "c8": np.zeros((2, 0), np.int8), "c2": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.zeros((0,), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
