"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pad float32: SIGABRT on invalid input (the pads remove more than the axis holds) (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pad", ["x4", "x3"], ["t11"]), helper.make_node("Slice", ["t11", "c19", "c20"], ["t23"])]
graph_inputs = [helper.make_tensor_value_info("x4", TensorProto.FLOAT, [1, 1, 1])]
graph_outputs = [helper.make_tensor_value_info("t23", TensorProto.FLOAT, None)]
constants = [numpy_helper.from_array(np.array([-1], np.int64), "c19"),
             numpy_helper.from_array(np.array([2], np.int64), "c20"),
             numpy_helper.from_array(np.array([-2, 0, 0, 0, 0, 2], np.int64), "x3")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7).SerializeToString()
feeds = {"x4": np.array([1.0], np.float32).reshape(1, 1, 1)}

try:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
    outputs = session.run(None, feeds)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
