"""Fails while the bug is there, and exits 0 once it is fixed."""
# RNN: error with activations=Affine, default alpha or beta (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("RNN", ["X", "W", "R"], ["Y", "Y_h"], activations=["Affine"], hidden_size=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1, 1]),
                helper.make_tensor_value_info("W", TensorProto.FLOAT, [1, 1, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, 1, 1, 1]),
                 helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1.0], np.float32).reshape(1, 1, 1),
         "W": np.array([1.0], np.float32).reshape(1, 1, 1),
         "R": np.array([1.0], np.float32).reshape(1, 1, 1)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-3e-45], np.float32).reshape(1, 1, 1, 1)
high = np.array([3e-45], np.float32).reshape(1, 1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
