"""Fails while the bug is there, and exits 0 once it is fixed."""
# Unsqueeze float32/float64/float16/int32/int64/int8/int16/uint8/uint16/uint32/uint64: SIGABRT on invalid input (axis is out of range for rank) (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("Unsqueeze", ["data", "axes"], ["expanded"])]
graph_inputs = [helper.make_tensor_value_info("data", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("expanded", TensorProto.INT64, None)]
constants = [numpy_helper.from_array(np.array([1000], np.int64), "axes")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"data": np.array(1.0, np.float32)}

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
