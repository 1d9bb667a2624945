"""Fails while the bug is there, and exits 0 once it is fixed."""
# Reshape+QuantizeLinear float32/int8: error after QDQPropagationTransformer+QDQS8ToU8Transformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("Reshape", ["x1", "c2"], ["t3"]),
         helper.make_node("QuantizeLinear", ["t3", "x4", "c5"], ["t6"], output_dtype=3)]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [3, 13])]
graph_outputs = [helper.make_tensor_value_info("t6", TensorProto.INT8, [39])]
constants = [numpy_helper.from_array(np.array([39], np.int64), "c2"),
             numpy_helper.from_array(np.array(1.0, np.float32), "x4"),
             numpy_helper.from_array(np.array(1, np.int8), "c5")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"x1": np.full((3, 13), 1.0, np.float32)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.full((39,), 2, np.int8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
