"""Fails while the bug is there, and exits 0 once it is fixed."""
# Slice+Add: error with Slice axes, Slice fed axes, large tensor (tvm 0.27.0.post1)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

nodes = [helper.make_node("Slice", ["x2", "c15", "c16", "c17"], ["t18"]),
         helper.make_node("Add", ["c19", "t18"], ["t20"])]
graph_inputs = [helper.make_tensor_value_info("c19", TensorProto.FLOAT, [2, 1]),
                helper.make_tensor_value_info("c17", TensorProto.INT64, [1]),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT, [5, 1])]
graph_outputs = [helper.make_tensor_value_info("t20", TensorProto.FLOAT, [2, 1])]
constants = [numpy_helper.from_array(np.array([4], np.int64), "c15"),
             numpy_helper.from_array(np.array([6], np.int64), "c16")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c19": np.array([[1.0], [1.0]], np.float32),
         "c17": np.array([-2], np.int64),
         "x2": np.full((5, 1), 1.0, np.float32)}

module = from_onnx(onnx.load_from_string(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
results = [result]
outputs = [r.numpy() if hasattr(r, "numpy") else np.array(r, np.int64) for r in results]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[1.9999995], [1.9999995]], np.float32)
high = np.array([[2.0000005], [2.0000005]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
