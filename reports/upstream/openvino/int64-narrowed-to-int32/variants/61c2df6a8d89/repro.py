"""Fails while the bug is there, and exits 0 once it is fixed."""
# Cast float32/int64/uint32/uint64: wrong value with to=int64 (openvino 2026.5.1)
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("Cast", ["input"], ["output"], to=7)]
graph_inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.INT64, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"input": np.array([9007199000000000.0], np.float32)}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
expected = np.array([9007199254740992], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
