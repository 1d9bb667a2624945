"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear+DequantizeLinear float32/int8: error at run on an empty tensor after QDQS8ToU8Transformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("QuantizeLinear", ["x1", "c17", "c18"], ["t13"]),
         helper.make_node("DequantizeLinear", ["t13", "c3"], ["t5"], axis=0)]
graph_inputs = [helper.make_tensor_value_info("c3", TensorProto.FLOAT, [0]),
                helper.make_tensor_value_info("c17", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [0, 1])]
graph_outputs = [helper.make_tensor_value_info("t5", TensorProto.FLOAT, [0, 1])]
constants = [numpy_helper.from_array(np.array(0, np.int8), "c18")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c3": np.zeros((0,), np.float32), "c17": np.array(1.0, np.float32), "x1": np.zeros((0, 1), np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.zeros((0, 1), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
