"""Fails while the bug is there, and exits 0 once it is fixed."""
# Mul+Add+Tanh float32: error after FastGeluFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Mul", ["x", "k"], ["a"]),
         helper.make_node("Mul", ["x", "a"], ["b"]),
         helper.make_node("Add", ["b", "one"], ["c"]),
         helper.make_node("Mul", ["x", "r"], ["d"]),
         helper.make_node("Mul", ["d", "c"], ["e"]),
         helper.make_node("Tanh", ["e"], ["f"]),
         helper.make_node("Add", ["f", "x1"], ["g"]),
         helper.make_node("Mul", ["x", "half"], ["h"]),
         helper.make_node("Mul", ["h", "g"], ["i"]),
         helper.make_node("Neg", ["i"], ["y"]),
         helper.make_node("Neg", ["h"], ["z"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1]),
                 helper.make_tensor_value_info("z", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array([0.044715], np.float32), "k"),
             numpy_helper.from_array(np.array([1.0], np.float32), "one"),
             numpy_helper.from_array(np.array([0.7978846], np.float32), "r"),
             numpy_helper.from_array(np.array([0.5], np.float32), "half"),
             numpy_helper.from_array(np.array([1.0], np.float32), "x1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-0.841193], np.float32)
high = np.array([-0.84119093], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
