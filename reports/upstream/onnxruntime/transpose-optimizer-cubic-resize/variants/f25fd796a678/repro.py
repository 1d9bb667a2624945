"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+Resize float32: error with Resize mode=cubic after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x1"], ["t13"], perm=[0, 2, 3, 1]),
         helper.make_node("Resize", ["t13", "", "c14"], ["t15"], mode="cubic")]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 2, 1, 2])]
graph_outputs = [helper.make_tensor_value_info("t15", TensorProto.FLOAT, [1, 1, 4, 1])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0, 2.0, 0.5], np.float32), "c14")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 2, 1, 2)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.99996686, 0.9999671, 0.9999671, 0.99996686], np.float32).reshape(1, 1, 4, 1)
high = np.array([1.0000331, 1.0000329, 1.0000329, 1.0000331], np.float32).reshape(1, 1, 4, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
