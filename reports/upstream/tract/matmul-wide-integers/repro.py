"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMul int64/uint32/uint64: SIGABRT (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import tract

nodes = [helper.make_node("MatMul", ["A", "B"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.INT64, [1]),
                helper.make_tensor_value_info("B", TensorProto.INT64, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.INT64, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([1], np.int64), "B": np.array([[1]], np.int64)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
expected = np.array([1], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
