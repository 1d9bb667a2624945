"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pow+ReduceMean+Add+Sqrt+Div+Mul: wrong shape after SimplifiedLayerNormFusion+FuseFp16InitializerToFp32NodeTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pow", ["x2", "c5"], ["t6"]),
         helper.make_node("ReduceMean", ["t6"], ["t7"], axes=[-1]),
         helper.make_node("Add", ["t7", "c8"], ["t9"]),
         helper.make_node("Sqrt", ["t9"], ["t10"]),
         helper.make_node("Div", ["x2", "t10"], ["t11"]),
         helper.make_node("Mul", ["c12", "t11"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("c12", TensorProto.FLOAT16, [1]),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT16, [1])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.FLOAT16, [1, 1])]
constants = [numpy_helper.from_array(np.array(2.0, np.float16), "c5"),
             numpy_helper.from_array(np.array([[1.0]], np.float16), "c8")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c12": np.array([1.0], np.float16), "x2": np.array([1.0], np.float16)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[0.7017]], np.float16)
high = np.array([[0.7124]], np.float16)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
