"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Conv+QuantizeLinear uint8/float32/int8: error with several scales after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x3", "c1"], ["t4"]),
         helper.make_node("DequantizeLinear", ["c7", "x1"], ["t5"]),
         helper.make_node("Conv", ["t4", "t5"], ["t6"]),
         helper.make_node("QuantizeLinear", ["t6", "c10"], ["t7"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("c10", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c7", TensorProto.INT8, [1, 2, 1]),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x3", TensorProto.UINT8, [1, 2, 1])]
graph_outputs = [helper.make_tensor_value_info("t7", TensorProto.UINT8, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0, 1.0], np.float32),
         "c10": np.array(1.0, np.float32),
         "c7": np.array([1, 1], np.int8).reshape(1, 2, 1),
         "c1": np.array(1.0, np.float32),
         "x3": np.array([1, 1], np.uint8).reshape(1, 2, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([2], np.uint8).reshape(1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
