"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Gemm int32/float32: error with Gemm input C, symbolic dimension (tvm 0.27.0.post1)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

nodes = [helper.make_node("DequantizeLinear", ["x8", "c6"], ["t9"]),
         helper.make_node("Gemm", ["x2", "t9", "x1"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("c6", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x8", TensorProto.INT32, ['n2', 'n2']),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [2]),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT, [1, 2])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.FLOAT, [None, None])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c6": np.array(1.0, np.float32),
         "x8": np.array([[1, 1], [1, 1]], np.int32),
         "x1": np.array([1.0, 1.0], np.float32),
         "x2": np.array([[1.0, 1.0]], np.float32)}

module = from_onnx(onnx.load_from_string(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
results = [result]
outputs = [r.numpy() if hasattr(r, "numpy") else np.array(r, np.int64) for r in results]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[2.9999988, 2.9999988]], np.float32)
high = np.array([[3.0000012, 3.0000012]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
