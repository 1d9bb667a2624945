"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMul: error with symbolic dimension (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import tract

nodes = [helper.make_node("MatMul", ["A", "B"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.FLOAT, ['n1', 'n1', 'n1']),
                helper.make_tensor_value_info("B", TensorProto.FLOAT, [2, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [None, None, None])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([1.0], np.float32).reshape(1, 1, 1), "B": np.array([1.0, 1.0], np.float32).reshape(2, 1, 1)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.9999998, 0.9999998], np.float32).reshape(2, 1, 1)
high = np.array([1.0000001, 1.0000001], np.float32).reshape(2, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
