"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear int32/float32: SIGABRT on invalid input (the scale and the zero point must have one shape) (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero_point"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.INT32, [1]),
                helper.make_tensor_value_info("x_scale", TensorProto.FLOAT, [0])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.UINT8, None)]
constants = [numpy_helper.from_array(np.array(1, np.int32), "x_zero_point")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.array([1], np.int32), "x_scale": np.zeros((0,), np.float32)}

try:
    with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
        file.write(model)
        runnable = tract.onnx().load(file.name).into_model().into_runnable()
    tensors = runnable.run(list(feeds.values()))
    sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
    tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
    outputs = [tensor.to_numpy() for tensor in tensors]
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
