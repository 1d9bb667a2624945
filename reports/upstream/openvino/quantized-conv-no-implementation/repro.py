"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Conv+QuantizeLinear uint8/float32: error with DequantizeLinear constant x, DequantizeLinear constant x_scale, DequantizeLinear constant x_zero_point, DequantizeLinear input x_zero_...
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
sys.modules["openvino_telemetry"] = None  # sends nothing
import openvino as ov

nodes = [helper.make_node("DequantizeLinear", ["x1", "c5", "c6"], ["t9"]),
         helper.make_node("DequantizeLinear", ["c11", "c10"], ["t12"]),
         helper.make_node("Conv", ["t9", "t12"], ["t13"]),
         helper.make_node("QuantizeLinear", ["t13", "c14"], ["t17"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.UINT8, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t17", TensorProto.UINT8, [1, 1, 1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c5"),
             numpy_helper.from_array(np.array(1, np.uint8), "c6"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c10"),
             numpy_helper.from_array(np.array([1], np.uint8).reshape(1, 1, 1), "c11"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c14")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1], np.uint8).reshape(1, 1, 1)}

core = ov.Core()
compiled = core.compile_model(core.read_model(model), "CPU", {'INFERENCE_PRECISION_HINT': 'f32', 'INFERENCE_NUM_THREADS': 1})
result = compiled(list(feeds.values()), share_inputs=False)
outputs = [result[output] for output in compiled.outputs]
expected = np.array([0], np.uint8).reshape(1, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
