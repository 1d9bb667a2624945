"""Fails while the bug is there, and exits 0 once it is fixed."""
# Identity+MatMul+BatchNormalization: error after EliminateIdentity+MatMul_BatchNormalization_Fusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Neg", ["x1"], ["t3"]),
         helper.make_node("Identity", ["t3"], ["t4"]),
         helper.make_node("MatMul", ["t3", "c5"], ["t6"]),
         helper.make_node("BatchNormalization", ["t6", "c7", "c8", "x9", "c10"], ["t11"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [1, 1])]
graph_outputs = [helper.make_tensor_value_info("t4", TensorProto.FLOAT, [1, 1]),
                 helper.make_tensor_value_info("t11", TensorProto.FLOAT, [1, 1])]
constants = [numpy_helper.from_array(np.array([[1.0]], np.float32), "c5"),
             numpy_helper.from_array(np.array([1.0], np.float32), "c7"),
             numpy_helper.from_array(np.array([1.0], np.float32), "c8"),
             numpy_helper.from_array(np.array([1.0], np.float32), "x9"),
             numpy_helper.from_array(np.array([1.0], np.float32), "c10")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"x1": np.array([[1.0]], np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.array([[-1.0]], np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
