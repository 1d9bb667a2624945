"""Fails while the bug is there, and exits 0 once it is fixed."""
# BatchNormalization float32/float64: input overwritten with training_mode=1 (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("BatchNormalization", ["X", "scale", "B", "input_mean", "input_var"], ["Y", "running_mean", "running_var"], training_mode=1)]
graph_inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("scale", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("B", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("input_mean", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("input_var", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"X": np.array([1.0], np.float32),
         "scale": np.array([1.0], np.float32),
         "B": np.array([1.0], np.float32),
         "input_mean": np.array([1.0], np.float32),
         "input_var": np.array([1.0], np.float32)}

before = {name: feed.tobytes() for name, feed in feeds.items()}
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
for name, feed in feeds.items():
    assert feed.tobytes() == before[name], f"the input {name!r} was overwritten with {feed}"
print("passed")
