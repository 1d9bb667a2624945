"""Fails while the bug is there, and exits 0 once it is fixed."""
# MaxPool+Expand: wrong shape with MaxPool auto_pad=SAME after ExpandElimination (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MaxPool", ["X"], ["Y"], dilations=[2, 1], kernel_shape=[2, 1], auto_pad="SAME_UPPER"),
         helper.make_node("Expand", ["Y", "kk"], ["last1"]),
         helper.make_node("Neg", ["last1"], ["last2"])]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1, 2, 1])]
graph_outputs = [helper.make_tensor_value_info("last2", TensorProto.FLOAT, [1, 1, 2, 1])]
constants = [numpy_helper.from_array(np.array([1, 1, 2, 1], np.int64), "kk")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1.0, 1.0], np.float32).reshape(1, 1, 2, 1)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([-1.0, -1.0], np.float32).reshape(1, 1, 2, 1)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
