"""Fails while the bug is there, and exits 0 once it is fixed."""
# ReduceSum int64: wrong value with large values, negative values (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("ReduceSum", ["data"], ["reduced"])]
graph_inputs = [helper.make_tensor_value_info("data", TensorProto.INT64, [2])]
graph_outputs = [helper.make_tensor_value_info("reduced", TensorProto.INT64, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"data": np.array([-21173429835769196, 1], np.int64)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([-21173429835769195], np.int64)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
