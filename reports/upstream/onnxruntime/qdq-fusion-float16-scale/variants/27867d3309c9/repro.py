"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Concat+QuantizeLinear int8/float16: error with 16-bit scales after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "x1"], ["t5"]),
         helper.make_node("Concat", ["t5"], ["t10"], axis=0),
         helper.make_node("QuantizeLinear", ["t10", "c11", "c12"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("c12", TensorProto.INT8, []),
                helper.make_tensor_value_info("c11", TensorProto.FLOAT16, []),
                helper.make_tensor_value_info("x4", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT16, [])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.INT8, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()
feeds = {"c12": np.array(1, np.int8),
         "c11": np.array(1.0, np.float16),
         "x4": np.array([1], np.int8),
         "x1": np.array(1.0, np.float16)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([2], np.int8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
