"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+QuantizeLinear+DequantizeLinear: error with one scale in a vector after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x1"], ["t3"]),
         helper.make_node("Transpose", ["t3"], ["t4"]),
         helper.make_node("QuantizeLinear", ["c5", "t4"], ["t7"]),
         helper.make_node("DequantizeLinear", ["t7", "x3"], ["t8"])]
graph_inputs = [helper.make_tensor_value_info("c5", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x3", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.FLOAT, [])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c5": np.array(1.0, np.float32), "x1": np.array([1.0], np.float32), "x3": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array(0.0, np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
