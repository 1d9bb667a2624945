"""Fails while the bug is there, and exits 0 once it is fixed."""
# BatchNormalization float32/float64: wrong dtype with training_mode=1 (reference 1.24.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

nodes = [helper.make_node("BatchNormalization", ["X", "scale", "B", "input_mean", "input_var"], ["Y", "", "running_var"], training_mode=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1]),
                helper.make_tensor_value_info("scale", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("B", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("input_mean", TensorProto.DOUBLE, [1]),
                helper.make_tensor_value_info("input_var", TensorProto.DOUBLE, [1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, 1]),
                 helper.make_tensor_value_info("running_var", TensorProto.DOUBLE, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([[1.0]], np.float32),
         "scale": np.array([1.0], np.float32),
         "B": np.array([1.0], np.float32),
         "input_mean": np.array([1.0], np.float64),
         "input_var": np.array([1.0], np.float64)}

evaluator = ReferenceEvaluator(model)
outputs = evaluator.run(None, feeds)
y = np.asarray(outputs[1])  # low and high allow for rounding
low = np.array([0.8999995648855692], np.float64)
high = np.array([0.9000004112726528], np.float64)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
