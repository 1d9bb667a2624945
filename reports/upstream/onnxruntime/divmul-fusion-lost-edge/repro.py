"""Fails while the bug is there, and exits 0 once it is fixed."""
# Identity+Div+Mul float32/float64/float16/int32/int64: error after DivMulFusion+EliminateIdentity (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Identity", ["x1"], ["t7"]),
         helper.make_node("Div", ["c9", "c8"], ["t10"]),
         helper.make_node("Mul", ["t10", "t7"], ["t11"])]
graph_inputs = [helper.make_tensor_value_info("c8", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t11", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array([1.0], np.float32), "c9")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c8": np.array([1.0], np.float32), "x1": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.99999964], np.float32)
high = np.array([1.0000004], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
