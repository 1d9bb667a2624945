"""Fails while the bug is there, and exits 0 once it is fixed."""
# Range: SIGABRT (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("Range", ["start", "limit", "delta"], ["output"])]
graph_inputs = []
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [3])]
constants = [numpy_helper.from_array(np.array(1.25, np.float32), "start"),
             numpy_helper.from_array(np.array(2.75, np.float32), "limit"),
             numpy_helper.from_array(np.array(0.5, np.float32), "delta")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([1.2499996, 1.7499995, 2.2499995], np.float32)
high = np.array([1.2500004, 1.7500005, 2.2500005], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
