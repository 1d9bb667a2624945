"""Fails while the bug is there, and exits 0 once it is fixed."""
# Identity+Cast+Shape float32/float16/int32/int64/int8/int16: error after EliminateIdentity+PreShapeNodeElimination (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x1"], ["t3"]),
         helper.make_node("Identity", ["t3"], ["t4"]),
         helper.make_node("Cast", ["t3"], ["t5"], to=11),
         helper.make_node("Shape", ["t5"], ["t6"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("t4", TensorProto.FLOAT, [1]),
                 helper.make_tensor_value_info("t6", TensorProto.INT64, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([1.0], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([-1.0], np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
