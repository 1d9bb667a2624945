"""Fails while the bug is there, and exits 0 once it is fixed."""
# Div int32/int64: SIGFPE on MIN / -1 (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Div", ["A", "B"], ["C"])]
graph_inputs = [helper.make_tensor_value_info("A", TensorProto.INT32, [1]),
                helper.make_tensor_value_info("B", TensorProto.INT32, [1])]
graph_outputs = [helper.make_tensor_value_info("C", TensorProto.INT32, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"A": np.array([-2147483648], np.int32), "B": np.array([-1], np.int32)}

try:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
    outputs = session.run(None, feeds)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
