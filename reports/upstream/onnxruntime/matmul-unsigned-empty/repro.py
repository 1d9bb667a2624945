"""Fails while the bug is there, and exits 0 once it is fixed."""
# MatMul uint32/uint64: error on an empty tensor (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("MatMul", ["A", "B"], ["Y"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.UINT32, [0]),
                helper.make_tensor_value_info("B", TensorProto.UINT32, [0])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.UINT32, [])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.zeros((0,), np.uint32), "B": np.zeros((0,), np.uint32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array(0, np.uint32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
