"""Fails while the bug is there, and exits 0 once it is fixed."""
# Reshape+QuantizeLinear float16/float32: error after QDQPropagationTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Reshape", ["x2", "shape1"], ["t18"]),
         helper.make_node("QuantizeLinear", ["t18", "c1"], ["t19"])]
graph_inputs = [helper.make_tensor_value_info("x2", TensorProto.FLOAT16, [1])]
graph_outputs = [helper.make_tensor_value_info("t19", TensorProto.UINT8, [1])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c1"),
             numpy_helper.from_array(np.array([-1], np.int64), "shape1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11).SerializeToString()
feeds = {"x2": np.array([1.0], np.float16)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([1], np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
