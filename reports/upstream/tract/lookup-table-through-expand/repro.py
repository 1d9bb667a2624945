"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Expand+QuantizeLinear int8/float32: error with DequantizeLinear constant x_scale, QuantizeLinear constant y_scale (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1"], ["t5"]),
         helper.make_node("Expand", ["t5", "c6"], ["t7"]),
         helper.make_node("QuantizeLinear", ["t7", "x1"], ["t8"])]
graph_inputs = [helper.make_tensor_value_info("x4", TensorProto.INT8, [1, 1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.UINT8, [3, 2, 7, 4])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c1"),
             numpy_helper.from_array(np.array([3, 2, 7, 4], np.int64), "c6"),
             numpy_helper.from_array(np.array(1.0, np.float32), "x1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x4": np.array([1], np.int8).reshape(1, 1, 1, 1)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
expected = np.full((3, 2, 7, 4), 1, np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
