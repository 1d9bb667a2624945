"""Fails while the bug is there, and exits 0 once it is fixed."""
# ConstantOfShape: error with fed input, value (tvm 0.27.0.post1)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

nodes = [helper.make_node("ConstantOfShape", ["input"], ["output"], value=numpy_helper.from_array(np.array([1.0], np.float32)))]
graph_inputs = [helper.make_tensor_value_info("input", TensorProto.INT64, [1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"input": np.array([2], np.int64)}

module = from_onnx(onnx.load_from_string(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
results = [result]
outputs = [r.numpy() if hasattr(r, "numpy") else np.array(r, np.int64) for r in results]
expected = np.array([1.0, 1.0], np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
