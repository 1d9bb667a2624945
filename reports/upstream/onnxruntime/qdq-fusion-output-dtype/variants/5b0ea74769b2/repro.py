"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Concat+QuantizeLinear int8/float32: error after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x", "s"], ["d"]),
         helper.make_node("Concat", ["d"], ["m"], axis=0),
         helper.make_node("QuantizeLinear", ["m", "t"], ["y"], output_dtype=3)]
graph_inputs = [helper.make_tensor_value_info("t", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("s", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x", TensorProto.INT8, [1])]
graph_outputs = [helper.make_tensor_value_info("y", TensorProto.INT8, [1])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()
feeds = {"t": np.array(1.0, np.float32), "s": np.array(1.0, np.float32), "x": np.array([1], np.int8)}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.array([1], np.int8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
