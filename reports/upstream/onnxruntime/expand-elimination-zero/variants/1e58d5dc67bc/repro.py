"""Fails while the bug is there, and exits 0 once it is fixed."""
# GreaterOrEqual+Expand+Shape: wrong value on an empty tensor after ExpandElimination (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("GreaterOrEqual", ["c2", "x1"], ["t3"]),
         helper.make_node("Expand", ["t3", "c4"], ["t5"]),
         helper.make_node("Shape", ["t5"], ["t6"])]
graph_inputs = [helper.make_tensor_value_info("c2", TensorProto.FLOAT, [1, 1, 1, 1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.INT64, [4])]
constants = [numpy_helper.from_array(np.array([0, 1, 1, 0], np.int64), "c4")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c2": np.array([1.0], np.float32).reshape(1, 1, 1, 1), "x1": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([0, 1, 1, 0], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
