"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMulInteger uint8/int8: wrong value with large values (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("MatMulInteger", ["A", "B"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.UINT8, [2]),
                helper.make_tensor_value_info("B", TensorProto.INT8, [2, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.INT32, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([255, 254], np.uint8), "B": np.array([[66], [64]], np.int8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([33086], np.int32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
