"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMul+Reshape+BatchNormalization: error at run after MatMul_BatchNormalization_Fusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MatMul", ["x1", "c8"], ["t9"]),
         helper.make_node("Reshape", ["t9", "c12"], ["t13"]),
         helper.make_node("BatchNormalization", ["t13", "c15", "c16", "c17", "x18"], ["t19"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.FLOAT, [1, 1]),
                 helper.make_tensor_value_info("t19", TensorProto.FLOAT, [1, 1])]
constants = [numpy_helper.from_array(np.array([[1.0]], np.float32), "c8"),
             numpy_helper.from_array(np.array([1, 1], np.int64), "c12"),
             numpy_helper.from_array(np.array([1.0], np.float32), "c15"),
             numpy_helper.from_array(np.array([1.0], np.float32), "c16"),
             numpy_helper.from_array(np.array([1.0], np.float32), "c17"),
             numpy_helper.from_array(np.array([1.0], np.float32), "x18")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([[1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.9999998]], np.float32)
high = np.array([[1.0000001]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
