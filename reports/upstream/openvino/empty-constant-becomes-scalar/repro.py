"""Fails while the bug is there, and exits 0 once it is fixed."""
# Constant: wrong shape on an empty tensor (openvino 2026.5.1)
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("Constant", [], ["output"], value=numpy_helper.from_array(np.zeros((0, 2), np.float32)))]
graph_inputs = []
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [0, 2])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
expected = np.zeros((0, 2), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
