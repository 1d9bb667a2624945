"""Fails while the bug is there, and exits 0 once it is fixed."""
# GRU float32/float16: error with hidden_size=0 (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import tract

nodes = [helper.make_node("GRU", ["x1", "c2", "x3", "c4"], ["t6", "y1"], hidden_size=0)]
graph_inputs = [helper.make_tensor_value_info("c4", TensorProto.FLOAT, [1, 0]),
                helper.make_tensor_value_info("c2", TensorProto.FLOAT, [1, 0, 1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1, 1]),
                helper.make_tensor_value_info("x3", TensorProto.FLOAT, [1, 0, 0])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.FLOAT, [1, 1, 1, 0]),
                 helper.make_tensor_value_info("y1", TensorProto.FLOAT, [1, 1, 0])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c4": np.zeros((1, 0), np.float32),
         "c2": np.zeros((1, 0, 1), np.float32),
         "x1": np.array([1.0], np.float32).reshape(1, 1, 1),
         "x3": np.zeros((1, 0, 0), np.float32)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
expected = np.zeros((1, 1, 1, 0), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
