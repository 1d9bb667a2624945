"""Fails while the bug is there, and exits 0 once it is fixed."""
# Slice: error with fed ends (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("Slice", ["data", "starts", "ends"], ["output"])]
graph_inputs = [helper.make_tensor_value_info("data", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("ends", TensorProto.INT64, [1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array([0], np.int64), "starts")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"data": np.array([1.0], np.float32), "ends": np.array([1], np.int64)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
expected = np.array([1.0], np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
