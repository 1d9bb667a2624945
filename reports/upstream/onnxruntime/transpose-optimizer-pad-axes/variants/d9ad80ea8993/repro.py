"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Conv+QuantizeLinear+Pad+Transpose uint8/float32: error at run after QDQSelectorActionTransformer+NhwcTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x2", "c3"], ["t6"]),
         helper.make_node("DequantizeLinear", ["c9", "c7"], ["t10"]),
         helper.make_node("Conv", ["t6", "t10"], ["t11"]),
         helper.make_node("QuantizeLinear", ["t11", "c12"], ["t13"]),
         helper.make_node("Pad", ["t13", "c2", "", "c5"], ["t7"]),
         helper.make_node("Transpose", ["t7"], ["t8"])]
graph_inputs = [helper.make_tensor_value_info("c12", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c9", TensorProto.UINT8, [1, 1, 1, 1]),
                helper.make_tensor_value_info("c7", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c3", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x2", TensorProto.UINT8, [1, 1, 1, 2])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.UINT8, [2, 1, 4, 5])]
constants = [numpy_helper.from_array(np.array([2, 3, 0, 2, 0, 0], np.int64), "c2"),
             numpy_helper.from_array(np.array([-4, 1, 2], np.int64), "c5")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8).SerializeToString()
feeds = {"c12": np.array(1.0, np.float32),
         "c9": np.array([1], np.uint8).reshape(1, 1, 1, 1),
         "c7": np.array(1.0, np.float32),
         "c3": np.array(1.0, np.float32),
         "x2": np.array([1, 1], np.uint8).reshape(1, 1, 1, 2)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0], np.uint8).reshape(2, 1, 4, 5)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
