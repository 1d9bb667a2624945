"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pow+ReduceMean float64: wrong value with Pow constant Y (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("Pow", ["x1", "c2"], ["t3"]), helper.make_node("ReduceMean", ["t3"], ["t4"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.DOUBLE, [2])]
graph_outputs = [helper.make_tensor_value_info("t4", TensorProto.DOUBLE, [1])]
constants = [numpy_helper.from_array(np.array(2.0, np.float64), "c2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0, -0.4], np.float64)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.5799999999999987], np.float64)
high = np.array([0.5800000000000013], np.float64)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
