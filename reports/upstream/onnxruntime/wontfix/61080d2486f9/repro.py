"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+ArgMax int8/float32: wrong value after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1", "c2"], ["t5"]), helper.make_node("ArgMax", ["t5"], ["t6"])]
graph_inputs = [helper.make_tensor_value_info("x4", TensorProto.INT8, [2])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.INT64, [1])]
constants = [numpy_helper.from_array(np.array(-3.0, np.float32), "c1"),
             numpy_helper.from_array(np.array(1, np.int8), "c2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x4": np.array([1, 3], np.int8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([0], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
