"""Fails while the bug is there, and exits 0 once it is fixed."""
# Expand int32: SIGABRT on invalid input (a size must not be negative) (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Expand", ["x1", "x3"], ["t4"]), helper.make_node("Slice", ["t4", "c5", "c6"], ["t8"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.INT32, [1])]
graph_outputs = [helper.make_tensor_value_info("t8", TensorProto.FLOAT, None)]
constants = [numpy_helper.from_array(np.array([1, 0, -1, -1, -2], np.int32), "c5"),
             numpy_helper.from_array(np.array([-3, 2, 6, -5, 2], np.int32), "c6"),
             numpy_helper.from_array(np.array([2, 1, -2, 1, 2], np.int64), "x3")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7).SerializeToString()
feeds = {"x1": np.array([1], np.int32)}

try:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
    outputs = session.run(None, feeds)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
