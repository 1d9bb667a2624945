"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+Resize float32/int32/int8/uint8: error with Resize mode=linear after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x2"], ["t3"], perm=[0, 2, 3, 1]),
         helper.make_node("Resize", ["t3", "", "c4"], ["t5"], mode="linear"),
         helper.make_node("Transpose", ["t5"], ["t8"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1, 2, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.FLOAT, [1, 3, 1, 1])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0, 3.0, 0.5], np.float32), "c4")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.array([1.0, 1.0], np.float32).reshape(1, 2, 1, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999767, 0.9999767, 0.9999767], np.float32).reshape(1, 3, 1, 1)
high = np.array([1.0000232, 1.0000232, 1.0000232], np.float32).reshape(1, 3, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
