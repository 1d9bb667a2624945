"""Fails while the bug is there, and exits 0 once it is fixed."""
# LSTM float64/float16: error with no output Y_h (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import tract

nodes = [helper.make_node("LSTM", ["X", "W", "R"], ["Y", "", "Y_c"], hidden_size=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT16, [1, 1, 1]),
                helper.make_tensor_value_info("W", TensorProto.FLOAT16, [1, 4, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT16, [1, 4, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT16, [1, 1, 1, 1]),
                 helper.make_tensor_value_info("Y_c", TensorProto.FLOAT16, [1, 1, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1.0], np.float16).reshape(1, 1, 1),
         "W": np.array([1.0, 1.0, 1.0, 1.0], np.float16).reshape(1, 4, 1),
         "R": np.array([1.0, 1.0, 1.0, 1.0], np.float16).reshape(1, 4, 1)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.3635], np.float16).reshape(1, 1, 1, 1)
high = np.array([0.3757], np.float16).reshape(1, 1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
