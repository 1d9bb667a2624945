"""Fails while the bug is there, and exits 0 once it is fixed."""
# Add: error with constant B, symbolic dimension (tvm 0.27.0.post1)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

nodes = [helper.make_node("Neg", ["x2"], ["t3"]), helper.make_node("Add", ["t3", "c4"], ["t5"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1, 'n1'])]
graph_outputs = [helper.make_tensor_value_info("t5", TensorProto.FLOAT, [None, None])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0], np.float32), "c4")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.array([[1.0]], np.float32)}

module = from_onnx(onnx.load_from_string(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
results = [result]
outputs = [r.numpy() if hasattr(r, "numpy") else np.array(r, np.int64) for r in results]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[-4.7683716e-07, -4.7683716e-07]], np.float32)
high = np.array([[4.7683716e-07, 4.7683716e-07]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
