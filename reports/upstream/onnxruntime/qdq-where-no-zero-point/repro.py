"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Where+QuantizeLinear int8/float32: SIGSEGV after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["x9", "c7", "c8"], ["t10"]),
         helper.make_node("Where", ["x11", "t5", "t10"], ["t12"]),
         helper.make_node("QuantizeLinear", ["t12", "c13", "c14"], ["t15"])]
graph_inputs = [helper.make_tensor_value_info("c7", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c8", TensorProto.INT8, []),
                helper.make_tensor_value_info("x4", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x9", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x11", TensorProto.BOOL, [1])]
graph_outputs = [helper.make_tensor_value_info("t15", TensorProto.INT8, [1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c13"),
             numpy_helper.from_array(np.array(1, np.int8), "c14")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c7": np.array(1.0, np.float32),
         "c1": np.array(1.0, np.float32),
         "c8": np.array(1, np.int8),
         "x4": np.array([1], np.int8),
         "x9": np.array([1], np.int8),
         "x11": np.array([True], bool)}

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
