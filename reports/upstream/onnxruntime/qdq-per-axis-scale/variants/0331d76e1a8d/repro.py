"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Where+QuantizeLinear uint8/float32: wrong value with several scales after WhereDummyDq+QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x", "sx", "zx"], ["d"]),
         helper.make_node("Where", ["c", "d", "sw"], ["m"]),
         helper.make_node("QuantizeLinear", ["m", "sy", "zy"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("zy", TensorProto.UINT8, []),
                helper.make_tensor_value_info("sy", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x", TensorProto.UINT8, [1, 2]),
                helper.make_tensor_value_info("c", TensorProto.BOOL, [1])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.UINT8, [1, 2])]
constants = [numpy_helper.from_array(np.array([0.5, 1.0], np.float32), "sx"),
             numpy_helper.from_array(np.array([1, 1], np.uint8), "zx"),
             numpy_helper.from_array(np.array(1.0, np.float32), "sw")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"zy": np.array(1, np.uint8),
         "sy": np.array(0.5, np.float32),
         "x": np.array([[1, 4]], np.uint8),
         "c": np.array([True], bool)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([[1, 7]], np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
