"""Fails while the bug is there, and exits 0 once it is fixed."""
# Range float32/int32: error on an empty tensor, optimiser off (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x"], ["u"]),
         helper.make_node("Neg", ["u"], ["v"]),
         helper.make_node("Range", ["a", "b", "c"], ["t"]),
         helper.make_node("Neg", ["t"], ["y"])]
graph_inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [2])]
graph_outputs = [helper.make_tensor_value_info("v", TensorProto.FLOAT, [2]),
                 helper.make_tensor_value_info("y", TensorProto.INT32, [0])]
constants = [numpy_helper.from_array(np.array(8, np.int32), "a"),
             numpy_helper.from_array(np.array(-2147483648, np.int32), "b"),
             numpy_helper.from_array(np.array(1073741823, np.int32), "c")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x": np.array([1.0, 1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([1.0, 1.0], np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
