"""Fails while the bug is there, and exits 0 once it is fixed."""
# LSTM: wrong shape with batch_size=0 (openvino 2026.5.1)
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("LSTM", ["X", "W", "R"], ["Y", "Y_h", "Y_c"], hidden_size=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [2, 0, 1]),
                helper.make_tensor_value_info("W", TensorProto.FLOAT, [1, 4, 1]),
                helper.make_tensor_value_info("R", TensorProto.FLOAT, [1, 4, 1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [2, 1, 0, 1]),
                 helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 0, 1]),
                 helper.make_tensor_value_info("Y_c", TensorProto.FLOAT, [1, 0, 1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.zeros((2, 0, 1), np.float32),
         "W": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 4, 1),
         "R": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(1, 4, 1)}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
expected = np.zeros((1, 0, 1), np.float32)
np.testing.assert_array_equal(outputs[1], expected, strict=True)
print("passed")
