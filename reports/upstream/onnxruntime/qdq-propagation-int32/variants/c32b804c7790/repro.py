"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+MatMul+Add int32/float32: error after MatMulAddFusion+QDQPropagationTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x1", "c2", "c3"], ["t4"]),
         helper.make_node("MatMul", ["t4", "c5"], ["t6"]),
         helper.make_node("Add", ["t6", "c7"], ["t8"])]
graph_inputs = [helper.make_tensor_value_info("c7", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("c5", TensorProto.FLOAT, [1, 1]),
                helper.make_tensor_value_info("x1", TensorProto.INT32, [1])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c2"),
             numpy_helper.from_array(np.array(0, np.int32), "c3")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c7": np.array([1.0], np.float32), "c5": np.array([[1.0]], np.float32), "x1": np.array([1], np.int32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([1.9999992], np.float32)
high = np.array([2.0000007], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
