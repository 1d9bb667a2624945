"""Fails while the bug is there, and exits 0 once it is fixed."""
# MaxPool float16: SIGFPE with auto_pad=SAME after NchwcTransformer+FuseFp16InitializerToFp32NodeTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("MaxPool", ["X"], ["Y"], dilations=[2, 1], kernel_shape=[3, 1], auto_pad="SAME_UPPER")]
graph_inputs = []
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT16, [1, 8, 2, 1])]
constants = [numpy_helper.from_array(np.full((1, 8, 2, 1), 1.0, np.float16), "X")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.full((1, 8, 2, 1), 1.0, np.float16)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
