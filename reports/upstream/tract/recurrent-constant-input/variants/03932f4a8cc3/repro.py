"""Fails while the bug is there, and exits 0 once it is fixed."""
# LSTM: error with seq_length=0 (tract 0.23.9)
import os, tempfile
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import tract

nodes = [helper.make_node("LSTM", ["X", "W", "R", "", "", "", "", "P"], ["Y", "Y_h", "Y_c"], hidden_size=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [0, 1, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT, [1, 4, 1]),
                helper.make_tensor_value_info("P", TensorProto.FLOAT, [1, 3])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [0, 1, 1, 1]),
                 helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 1]),
                 helper.make_tensor_value_info("Y_c", TensorProto.FLOAT, [1, 1, 1])]
constants = [numpy_helper.from_array(np.array([1.0, 1.0, 1.0, 1.2], np.float32).reshape(1, 4, 1), "W")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.zeros((0, 1, 1), np.float32),
         "R": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 4, 1),
         "P": np.array([[1.0, 1.0, 1.0]], np.float32)}

with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
    file.write(model)
    runnable = tract.onnx().load(file.name).into_model().into_runnable()
tensors = runnable.run(list(feeds.values()))
sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]
outputs = [tensor.to_numpy() for tensor in tensors]
expected = np.zeros((0, 1, 1, 1), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
