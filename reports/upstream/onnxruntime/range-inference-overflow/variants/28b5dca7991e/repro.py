"""Fails while the bug is there, and exits 0 once it is fixed."""
# Range float64/int64: error on an empty tensor, optimiser off (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x2"], ["t7"]),
         helper.make_node("Neg", ["t7"], ["t12"]),
         helper.make_node("Range", ["c13", "c14", "c15"], ["t16"]),
         helper.make_node("Neg", ["t16"], ["t17"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.INT64, [2])]
graph_outputs = [helper.make_tensor_value_info("t12", TensorProto.INT64, [2]),
                 helper.make_tensor_value_info("t17", TensorProto.INT64, [0])]
constants = [numpy_helper.from_array(np.array(8, np.int64), "c13"),
             numpy_helper.from_array(np.array(-9223372036854775808, np.int64), "c14"),
             numpy_helper.from_array(np.array(4611686018427387903, np.int64), "c15")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x2": np.array([1, 1], np.int64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([1, 1], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
