"""Fails while the bug is there, and exits 0 once it is fixed."""
# Clip+QuantizeLinear float32/int8: wrong value after ClipQuantRewrite (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x2"], ["t9"]),
         helper.make_node("Clip", ["t9", "c12"], ["t13"]),
         helper.make_node("QuantizeLinear", ["t13", "c10", "c11"], ["t14"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t14", TensorProto.INT8, [1])]
constants = [numpy_helper.from_array(np.array(-3.0, np.float32), "c10"),
             numpy_helper.from_array(np.array(1, np.int8), "c11"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c12")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.array([8.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([1], np.int8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
