"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear+DequantizeLinear+Clip: wrong value with Clip constant max, Clip input max, DequantizeLinear constant x_scale, QuantizeLinear constant y_scale (openvino 2026.5.1)
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("QuantizeLinear", ["x1", "c8"], ["t10"]),
         helper.make_node("DequantizeLinear", ["t10", "x2"], ["t11"]),
         helper.make_node("Clip", ["t11", "", "c12"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t13", TensorProto.FLOAT, [1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c8"),
             numpy_helper.from_array(np.array(0.2, np.float32), "c12"),
             numpy_helper.from_array(np.array(1.0, np.float32), "x2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0], np.float32)}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
expected = np.array([0.2], np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
