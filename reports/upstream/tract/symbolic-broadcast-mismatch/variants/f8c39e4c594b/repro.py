"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear: error with constant y_scale, symbolic dimension (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("QuantizeLinear", ["x", "y_scale"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ['n1', 'n2'])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.UINT8, [None, None])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0], np.float32), "y_scale")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.array([[1.0, 1.0]], np.float32)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
expected = np.array([[1, 1]], np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
