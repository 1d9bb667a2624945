"""Fails while the bug is there, and exits 0 once it is fixed."""
# Relu+QuantizeLinear float32/int8: wrong value after ReluQuantRewrite (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Relu", ["x1"], ["t2"]), helper.make_node("QuantizeLinear", ["t2", "c3", "c4"], ["t5"])]
graph_inputs = [helper.make_tensor_value_info("c3", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t5", TensorProto.INT8, [1])]
constants = [numpy_helper.from_array(np.array(-128, np.int8), "c4")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c3": np.array(-0.3, np.float32), "x1": np.array([-0.3], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([-128], np.int8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
