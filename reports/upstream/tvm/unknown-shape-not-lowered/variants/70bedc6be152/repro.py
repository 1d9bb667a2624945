"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div: error with constant B, symbolic dimension (tvm 0.27.0.post1)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

nodes = [helper.make_node("Neg", ["x1"], ["t2"]), helper.make_node("Div", ["t2", "c3"], ["t4"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, ['n1', 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t4", TensorProto.FLOAT, [None, None, None])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0], np.float32).reshape(2, 1, 1), "c3")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0], np.float32).reshape(1, 1, 1)}

module = from_onnx(onnx.load_from_string(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
results = [result]
outputs = [r.numpy() if hasattr(r, "numpy") else np.array(r, np.int64) for r in results]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([-1.0000002, -1.0000002], np.float32).reshape(2, 1, 1)
high = np.array([-0.99999976, -0.99999976], np.float32).reshape(2, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
