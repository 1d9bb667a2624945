"""Fails while the bug is there, and exits 0 once it is fixed."""
# ReduceMean+Sub+Pow+Add+Sqrt+Div+Mul: wrong shape after LayerNormFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("ReduceMean", ["x1", "c2"], ["t3"]),
         helper.make_node("Sub", ["x1", "t3"], ["t4"]),
         helper.make_node("Pow", ["t4", "c6"], ["t7"]),
         helper.make_node("ReduceMean", ["t7", "c8"], ["t9"]),
         helper.make_node("Add", ["t9", "x2"], ["t11"]),
         helper.make_node("Sqrt", ["t11"], ["t12"]),
         helper.make_node("Div", ["t4", "t12"], ["t13"]),
         helper.make_node("Mul", ["c14", "t13"], ["t15"]),
         helper.make_node("Add", ["t15", "x16"], ["t17"])]
graph_inputs = [helper.make_tensor_value_info("x16", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("c14", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("c6", TensorProto.FLOAT, [1, 1, 1, 1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t17", TensorProto.FLOAT, [1, 1, 1, 1])]
constants = [numpy_helper.from_array(np.array([2], np.int64), "c2"),
             numpy_helper.from_array(np.array([2], np.int64), "c8"),
             numpy_helper.from_array(np.array(1.0, np.float32), "x2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8).SerializeToString()
feeds = {"x16": np.array([1.0], np.float32),
         "c14": np.array([1.0], np.float32),
         "c6": np.array([1.0], np.float32).reshape(1, 1, 1, 1),
         "x1": np.array([1.0], np.float32).reshape(1, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.99999887], np.float32).reshape(1, 1, 1, 1)
high = np.array([1.0000011], np.float32).reshape(1, 1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
