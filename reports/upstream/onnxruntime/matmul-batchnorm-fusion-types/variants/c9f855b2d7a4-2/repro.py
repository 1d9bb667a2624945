"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMul+BatchNormalization float32/float16: error after MatMul_BatchNormalization_Fusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MatMul", ["x1", "c2"], ["t3"]),
         helper.make_node("BatchNormalization", ["t3", "x5", "c6", "x7", "x8"], ["t9"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("t9", TensorProto.FLOAT, [1, 1])]
constants = [numpy_helper.from_array(np.array([[1.0]], np.float32), "c2"),
             numpy_helper.from_array(np.array([1.0], np.float16), "x5"),
             numpy_helper.from_array(np.array([1.0], np.float16), "c6"),
             numpy_helper.from_array(np.array([1.0], np.float16), "x7"),
             numpy_helper.from_array(np.array([1.0], np.float16), "x8")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([[1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.9931183]], np.float32)
high = np.array([[1.0068817]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
