"""Fails while the bug is there, and exits 0 once it is fixed."""
# Cast float32/float64: wrong value with large values (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Cast", ["x1"], ["t2"], to=13), helper.make_node("Cast", ["t2"], ["t3"], to=12)]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [4])]
graph_outputs = [helper.make_tensor_value_info("t3", TensorProto.UINT32, [4])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0, 82450840000000.0, 1.0, 1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([1, 352321536, 1, 1], np.uint32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
