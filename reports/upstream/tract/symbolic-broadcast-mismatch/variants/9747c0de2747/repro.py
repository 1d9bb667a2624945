"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear+DequantizeLinear+Gemm float32/int32: error with DequantizeLinear constant x_scale, Gemm input C, QuantizeLinear constant y_scale, symbolic dimension (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("QuantizeLinear", ["x3", "c1"], ["t4"]),
         helper.make_node("DequantizeLinear", ["t4", "x2"], ["t5"]),
         helper.make_node("DequantizeLinear", ["x8", "c6"], ["t9"]),
         helper.make_node("Gemm", ["t5", "t9", "x1"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("x3", TensorProto.FLOAT, [1, 'n1']),
                helper.make_tensor_value_info("x8", TensorProto.INT32, ['n1', 'n2']),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [2])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.FLOAT, [None, None])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c1"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c6"),
             numpy_helper.from_array(np.array(1.0, np.float32), "x2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x3": np.array([[1.0]], np.float32),
         "x8": np.array([[1, 1]], np.int32),
         "x1": np.array([1.0, 1.0], np.float32)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([[1.999999, 1.999999]], np.float32)
high = np.array([[2.000001, 2.000001]], np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
