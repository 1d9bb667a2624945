"""Fails while the bug is there, and exits 0 once it is fixed."""
# Range+Gather: error after GatherToSliceFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Range", ["c5", "x4", "c6"], ["t7"]),
         helper.make_node("Gather", ["x1", "t7"], ["t8"]),
         helper.make_node("Range", ["c10", "x9", "c11"], ["t12"]),
         helper.make_node("Gather", ["t7", "t12"], ["t13"])]
graph_inputs = [helper.make_tensor_value_info("x4", TensorProto.INT64, []),
                helper.make_tensor_value_info("x9", TensorProto.INT32, []),
                helper.make_tensor_value_info("x1", TensorProto.BOOL, [1])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.BOOL, [1]),
                 helper.make_tensor_value_info("t13", TensorProto.INT64, [1])]
constants = [numpy_helper.from_array(np.array(0, np.int64), "c5"),
             numpy_helper.from_array(np.array(1, np.int64), "c6"),
             numpy_helper.from_array(np.array(0, np.int32), "c10"),
             numpy_helper.from_array(np.array(-1, np.int32), "c11")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x4": np.array(1, np.int64), "x9": np.array(-1, np.int32), "x1": np.array([True], bool)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([True], bool)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
