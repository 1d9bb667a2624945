"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+QuantizeLinear: error at run on an empty tensor after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x1"], ["t2"], perm=[0, 3, 1, 2]),
         helper.make_node("QuantizeLinear", ["t2", "c3"], ["t5"], block_size=2),
         helper.make_node("Transpose", ["t5"], ["t6"])]
graph_inputs = [helper.make_tensor_value_info("c3", TensorProto.FLOAT, [1, 0, 1, 0]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1, 0, 0])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.UINT8, [0, 1, 0, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"c3": np.zeros((1, 0, 1, 0), np.float32), "x1": np.zeros((1, 1, 0, 0), np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.zeros((0, 1, 0, 1), np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
