"""Fails while the bug is there, and exits 0 once it is fixed."""
# ReduceMean+Sub+Pow+Add+Sqrt+Div+Mul: error after LayerNormFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("ReduceMean", ["x1", "c2"], ["t3"]),
         helper.make_node("Sub", ["x1", "t3"], ["t4"]),
         helper.make_node("Pow", ["t4", "c5"], ["t6"]),
         helper.make_node("ReduceMean", ["t6", "c7"], ["t8"]),
         helper.make_node("Add", ["t8", "c9"], ["t10"]),
         helper.make_node("Sqrt", ["t10"], ["t11"]),
         helper.make_node("Div", ["t4", "t11"], ["t12"]),
         helper.make_node("Mul", ["t12", "c13"], ["t14"]),
         helper.make_node("Add", ["t14", "c15"], ["t16"])]
graph_inputs = [helper.make_tensor_value_info("c15", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("c13", TensorProto.FLOAT, [1, 1]),
                helper.make_tensor_value_info("c5", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t16", TensorProto.FLOAT, [1, 1])]
constants = [numpy_helper.from_array(np.array([-1], np.int64), "c2"),
             numpy_helper.from_array(np.array([-1], np.int64), "c7"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c9")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8).SerializeToString()
feeds = {"c15": np.array([1.0], np.float32),
         "c13": np.array([[1.0]], np.float32),
         "c5": np.array(1.0, np.float32),
         "x1": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.99999887]], np.float32)
high = np.array([[1.0000011]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
