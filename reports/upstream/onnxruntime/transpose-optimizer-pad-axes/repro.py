"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+Pad: error at run after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x1"], ["t7"], perm=[4, 0, 3, 2, 1]),
         helper.make_node("Pad", ["t7", "c10", "", "c11"], ["t12"]),
         helper.make_node("Transpose", ["t12"], ["t14"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.BOOL, [1, 1, 1, 2, 1])]
graph_outputs = [helper.make_tensor_value_info("t14", TensorProto.BOOL, [1, 1, 8, 1, 1])]
constants = [numpy_helper.from_array(np.array([3, 3], np.int64), "c10"),
             numpy_helper.from_array(np.array([2], np.int64), "c11")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([True, True], bool).reshape(1, 1, 1, 2, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([False, False, False, True, True, False, False, False], bool).reshape(1, 1, 8, 1, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
