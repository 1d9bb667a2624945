"""Fails while the bug is there, and exits 0 once it is fixed."""
# BatchNormalization float32/float64: wrong value (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("BatchNormalization", ["X", "scale", "B", "mean", "var"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1]),
                helper.make_tensor_value_info("scale", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("B", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("mean", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("var", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7).SerializeToString()
feeds = {"X": np.array([[0.9]], np.float32),
         "scale": np.array([1.0], np.float32),
         "B": np.array([1.0], np.float32),
         "mean": np.array([1.0], np.float32),
         "var": np.array([1.0], np.float32)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.8999997]], np.float32)
high = np.array([[0.9000012]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
