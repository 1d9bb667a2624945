"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear int16/float32: error with constant x, constant x_scale, constant x_zero_point, input x_zero_point (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero_point"], ["y"])]
graph_inputs = []
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array([1], np.int16), "x"),
             numpy_helper.from_array(np.array(1.0, np.float32), "x_scale"),
             numpy_helper.from_array(np.array(1, np.int16), "x_zero_point")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
expected = np.array([0.0], np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
