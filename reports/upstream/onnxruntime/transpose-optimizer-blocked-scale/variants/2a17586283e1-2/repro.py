"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+QuantizeLinear: error with several scales after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x2"], ["t1"], perm=[1, 3, 2, 0]),
         helper.make_node("QuantizeLinear", ["t1", "c3"], ["t4"], axis=2, block_size=4),
         helper.make_node("Transpose", ["t4"], ["t10"])]
graph_inputs = [helper.make_tensor_value_info("c3", TensorProto.FLOAT, [1, 2, 2, 1]),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1, 1, 5, 2])]
graph_outputs = [helper.make_tensor_value_info("t10", TensorProto.UINT8, [1, 5, 2, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"c3": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 2, 2, 1),
         "x2": np.full((1, 1, 5, 2), 1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.full((1, 5, 2, 1), 1, np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
