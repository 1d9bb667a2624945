"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Sigmoid+QuantizeLinear int8/float32: error with several scales after QDQS8ToU8Transformer+QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x1", "c1"], ["t8"]),
         helper.make_node("Sigmoid", ["t8"], ["t16"]),
         helper.make_node("QuantizeLinear", ["t16", "c4"], ["t6"], block_size=3)]
graph_inputs = [helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c4", TensorProto.FLOAT, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.UINT8, [1, 1])]
constants = [numpy_helper.from_array(np.array([[67]], np.int8), "x1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"c1": np.array(1.0, np.float32), "c4": np.array([[1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([[1]], np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
