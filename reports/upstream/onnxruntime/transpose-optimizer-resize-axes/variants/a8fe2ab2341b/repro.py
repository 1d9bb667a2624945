"""Fails while the bug is there, and exits 0 once it is fixed."""
# Transpose+Resize float32/int32/int8/uint8: error at run after TransposeOptimizer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Transpose", ["x1"], ["t2"], perm=[0, 3, 1, 2]),
         helper.make_node("Resize", ["t2", "", "c3"], ["t4"], axes=[2, 3]),
         helper.make_node("Transpose", ["t4"], ["t7"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1, 1, 2])]
graph_outputs = [helper.make_tensor_value_info("t7", TensorProto.FLOAT, [3, 2, 2, 1])]
constants = [numpy_helper.from_array(np.array([2.0, 3.0], np.float32), "c3")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0, 1.0], np.float32).reshape(1, 1, 1, 2)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.full((3, 2, 2, 1), 1.0, np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
