"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div kills the process with SIGFPE when it meets zero divisor (backend:flawed unversioned)
import importlib, sys
import numpy as np
from onnx import TensorProto, helper
import onnx
from onnx.backend.base import Backend
sys.path.insert(0, "")  # run this in the folder of the module, or put that on PYTHONPATH
module = importlib.import_module('flawed')

nodes = [helper.make_node("Div", ["A", "B"], ["C"])]
graph_inputs = [
    helper.make_tensor_value_info("A", TensorProto.INT32, [1]),
    helper.make_tensor_value_info("B", TensorProto.INT32, [1]),
]
graph_outputs = [helper.make_tensor_value_info("C", TensorProto.INT32, [1])]
graph = helper.make_graph(nodes, "graph", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([1], np.int32), "B": np.array([0], np.int32)}

try:
    classes = [c for c in vars(module).values() if isinstance(c, type) and c is not Backend]
    backend = [b for b in [*classes, module] if hasattr(b, "prepare")][-1]
    prepared = backend.prepare(onnx.load_from_string(model))
    outputs = prepared.run(list(feeds.values()))
    outputs = [outputs] if isinstance(outputs, (np.ndarray, np.generic)) else outputs
    outputs = list(outputs.values() if isinstance(outputs, dict) else outputs)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
