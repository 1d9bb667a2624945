"""Fails while the bug is there, and exits 0 once it is fixed."""
# Conv+QuantizeLinear+DequantizeLinear+Clip float32/int8: error with Clip constant max, Clip input max, Conv constant B, Conv constant W, Conv constant X, Conv input B, DequantizeLinear constant x_sc...
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("Conv", ["c3", "c4", "x5"], ["t6"]),
         helper.make_node("QuantizeLinear", ["t6", "c8", "c9"], ["t10"]),
         helper.make_node("DequantizeLinear", ["t10", "x1", "x2"], ["t11"]),
         helper.make_node("Clip", ["t11", "", "c12"], ["t13"]),
         helper.make_node("QuantizeLinear", ["t13", "c14"], ["t16"])]
graph_inputs = []
graph_outputs = [helper.make_tensor_value_info("t16", TensorProto.UINT8, [1, 1, 1])]
constants = [numpy_helper.from_array(np.array([1.0], np.float32).reshape(1, 1, 1), "c3"),
             numpy_helper.from_array(np.array([1.0], np.float32).reshape(1, 1, 1), "c4"),
             numpy_helper.from_array(np.array([1.0], np.float32), "x5"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c8"),
             numpy_helper.from_array(np.array(1, np.int8), "c9"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c12"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c14"),
             numpy_helper.from_array(np.array(1.0, np.float32), "x1"),
             numpy_helper.from_array(np.array(1, np.int8), "x2")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
expected = np.array([1], np.uint8).reshape(1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
