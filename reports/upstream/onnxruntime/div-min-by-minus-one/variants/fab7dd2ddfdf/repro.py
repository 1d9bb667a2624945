"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div+Mul int32/int64: SIGFPE with Mul integer overflow after DivMulFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Div", ["c4", "c5"], ["t5"]), helper.make_node("Mul", ["t5", "x3"], ["t6"])]
graph_inputs = [helper.make_tensor_value_info("c5", TensorProto.INT32, [1]),
                helper.make_tensor_value_info("x3", TensorProto.INT32, [1])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.INT32, [1])]
constants = [numpy_helper.from_array(np.array([1], np.int32), "c4")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c5": np.array([-1], np.int32), "x3": np.array([-2147483648], np.int32)}

try:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
    outputs = session.run(None, feeds)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
