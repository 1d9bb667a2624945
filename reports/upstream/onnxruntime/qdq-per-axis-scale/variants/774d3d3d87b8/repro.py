"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Sigmoid+QuantizeLinear int8/float32: error with several scales after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x9", "c7"], ["t10"]),
         helper.make_node("Sigmoid", ["t10"], ["t12"]),
         helper.make_node("QuantizeLinear", ["t12", "c9", "c10"], ["t11"], axis=0)]
graph_inputs = [helper.make_tensor_value_info("x9", TensorProto.INT8, [2, 1])]
graph_outputs = [helper.make_tensor_value_info("t11", TensorProto.INT8, [2, 1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c7"),
             numpy_helper.from_array(np.array([1.0, 1.0], np.float32), "c9"),
             numpy_helper.from_array(np.array([1, 1], np.int8), "c10")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x9": np.array([[1], [1]], np.int8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([[2], [2]], np.int8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
