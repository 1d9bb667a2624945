"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div signed integers: SIGFPE on MIN / -1 (tvm 0.27.0.post1)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

nodes = [helper.make_node("Div", ["A", "B"], ["C"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.INT32, [1]),
                helper.make_tensor_value_info("B", TensorProto.INT32, [1])]
graph_outputs = [helper.make_tensor_value_info("C", TensorProto.INT32, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([-2147483648], np.int32), "B": np.array([-1], np.int32)}

try:
    module = from_onnx(onnx.load_from_string(model))
    machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
    result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
    results = [result]
    outputs = [r.numpy() if hasattr(r, "numpy") else np.array(r, np.int64) for r in results]
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
