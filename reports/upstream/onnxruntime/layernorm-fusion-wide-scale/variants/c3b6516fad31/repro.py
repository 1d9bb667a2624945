"""Fails while the bug is there, and exits 0 once it is fixed."""
# ReduceMean+Sub+Pow+Add+Sqrt+Div+Mul: error at run after LayerNormFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("ReduceMean", ["x"], ["m"], axes=[-1]),
         helper.make_node("Sub", ["x", "m"], ["d"]),
         helper.make_node("Pow", ["d", "two"], ["p"]),
         helper.make_node("ReduceMean", ["p"], ["v"], axes=[-1]),
         helper.make_node("Add", ["v", "e"], ["a"]),
         helper.make_node("Sqrt", ["a"], ["q"]),
         helper.make_node("Div", ["d", "q"], ["n"]),
         helper.make_node("Mul", ["n", "s"], ["y"]),
         helper.make_node("Add", ["y", "b"], ["z"])]
graph_inputs = [helper.make_tensor_value_info("two", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("s", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("b", TensorProto.FLOAT, [2])]
graph_outputs = [helper.make_tensor_value_info("z", TensorProto.FLOAT, [2])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "e")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"two": np.array(1.0, np.float32),
         "x": np.array([1.0], np.float32),
         "s": np.array([1.0, 1.0], np.float32),
         "b": np.array([1.0, 1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.99999887, 0.99999887], np.float32)
high = np.array([1.0000011, 1.0000011], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
