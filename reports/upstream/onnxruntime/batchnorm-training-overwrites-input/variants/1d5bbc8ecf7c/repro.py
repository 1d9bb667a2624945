"""Fails while the bug is there, and exits 0 once it is fixed."""
# BatchNormalization: wrong value with constant input_var, training_mode=1, second run (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("BatchNormalization", ["x1", "x6", "x7", "c8", "x9"], ["t10", "t11", "t12"], training_mode=1),
         helper.make_node("Neg", ["t12"], ["t14"])]
graph_inputs = [helper.make_tensor_value_info("c8", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x6", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x7", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t14", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array([1.0], np.float32), "x9")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c8": np.array([1.0], np.float32),
         "x6": np.array([1.0], np.float32),
         "x7": np.array([1.0], np.float32),
         "x1": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
for _ in range(3):
    outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-0.9000004], np.float32)
high = np.array([-0.8999996], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
