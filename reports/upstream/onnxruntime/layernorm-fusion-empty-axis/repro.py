"""Fails while the bug is there, and exits 0 once it is fixed."""
# Pow+ReduceMean+Add+Sqrt+Div+Mul: error at run on an empty tensor after SimplifiedLayerNormFusion (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Pow", ["x2", "c4"], ["t5"]),
         helper.make_node("ReduceMean", ["t5"], ["t6"], axes=[-1]),
         helper.make_node("Add", ["t6", "c7"], ["t8"]),
         helper.make_node("Sqrt", ["t8"], ["t9"]),
         helper.make_node("Div", ["x2", "t9"], ["t10"]),
         helper.make_node("Mul", ["t10", "c11"], ["t12"])]
graph_inputs = [helper.make_tensor_value_info("c11", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("x2", TensorProto.FLOAT, [0, 0])]
graph_outputs = [helper.make_tensor_value_info("t12", TensorProto.FLOAT, [0, 0])]
constants = [numpy_helper.from_array(np.array(2.0, np.float32), "c4"),
             numpy_helper.from_array(np.array(1.0, np.float32), "c7")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c11": np.array([1.0], np.float32), "x2": np.zeros((0, 0), np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
outputs = session.run(None, feeds)
expected = np.zeros((0, 0), np.float32)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
