"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+DequantizeLinear int32/float32: error with several scales after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x1"], ["t2"], perm=[0, 1, 3, 2]),
         helper.make_node("DequantizeLinear", ["t2", "x3"], ["t5"], axis=3, block_size=1),
         helper.make_node("Transpose", ["t5"], ["t6"])]
graph_inputs = [helper.make_tensor_value_info("x3", TensorProto.FLOAT, [1, 1, 2, 1]),
                helper.make_tensor_value_info("x1", TensorProto.INT32, [1, 1, 1, 2])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.FLOAT, [1, 2, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"x3": np.array([1.0, 1.0], np.float32).reshape(1, 1, 2, 1),
         "x1": np.array([1, 1], np.int32).reshape(1, 1, 1, 2)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.99999976, 0.99999976], np.float32).reshape(1, 2, 1, 1)
high = np.array([1.0000002, 1.0000002], np.float32).reshape(1, 2, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
