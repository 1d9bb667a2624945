"""Fails while the bug is there, and exits 0 once it is fixed."""
# GatherND: SIGSEGV on invalid input (data and indices need an axis past the batch) (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("GatherND", ["data", "indices"], ["output"], batch_dims=-6)]
graph_inputs = [helper.make_tensor_value_info("data", TensorProto.FLOAT, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [None, None])]
constants = [numpy_helper.from_array(np.array([[-3, -1]], np.int64), "indices")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"data": np.array([[1.0]], np.float32)}

try:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
    outputs = session.run(None, feeds)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
