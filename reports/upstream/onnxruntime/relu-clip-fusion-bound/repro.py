"""Fails while the bug is there, and exits 0 once it is fixed."""
# Relu+Clip: wrong value after FuseReluClip (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Relu", ["x1"], ["t2"]), helper.make_node("Clip", ["x2", "", "t2"], ["t1"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT, [])]
graph_outputs = [helper.make_tensor_value_info("t1", TensorProto.FLOAT, [])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array(-1.0, np.float32), "x2": np.array(1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array(-0.0, np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
