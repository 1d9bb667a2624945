"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Conv+QuantizeLinear int8/float32: error with several scales after QDQS8ToU8Transformer+QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x1", "c1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["c8", "c6"], ["t9"]),
         helper.make_node("Conv", ["t5", "t9"], ["t13"]),
         helper.make_node("QuantizeLinear", ["t13", "c3"], ["t6"], axis=3)]
graph_inputs = [helper.make_tensor_value_info("c6", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c3", TensorProto.FLOAT, [8]),
                helper.make_tensor_value_info("c8", TensorProto.INT8, [1, 1, 1, 3])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.UINT8, [1, 1, 1, 8])]
constants = [numpy_helper.from_array(np.array([1, 1, 1, 1, 1, 1, 1, 1, 66, 1], np.int8).reshape(1, 1, 1, 10), "x1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c6": np.array(1.0, np.float32),
         "c1": np.array(1.0, np.float32),
         "c3": np.full((8,), 1.0, np.float32),
         "c8": np.array([1, 1, 1], np.int8).reshape(1, 1, 1, 3)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([3, 3, 3, 3, 3, 3, 68, 68], np.uint8).reshape(1, 1, 1, 8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
