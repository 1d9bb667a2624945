"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+Tile+Resize float32: error at run with Resize mode=cubic after TransposeOptimizer (onnxruntime 1.32.0)
import os, pathlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

here = pathlib.Path(__file__).parent
nodes = [helper.make_node("Transpose", ["x1"], ["t2"], perm=[0, 2, 3, 1]),
         helper.make_node("Tile", ["t2", "c3"], ["t4"]),
         helper.make_node("Resize", ["t4", "", "", "c5"], ["t6"], mode="cubic"),
         helper.make_node("Transpose", ["t6"], ["t7"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [2, 1, 6, 1])]
graph_outputs = [helper.make_tensor_value_info("t7", TensorProto.FLOAT, [4, 8, 18, 6])]
constants = [numpy_helper.from_array(np.array([3, 3, 2, 1], np.int64), "c3"),
             numpy_helper.from_array(np.array([6, 18, 8, 4], np.int64), "c5")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.full((2, 1, 6, 1), 1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.load(here / "values.npz")["low_0"].astype(np.float32)
high = np.load(here / "values.npz")["high_0"].astype(np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
