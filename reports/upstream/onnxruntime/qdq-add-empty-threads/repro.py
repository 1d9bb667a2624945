"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Add+QuantizeLinear uint8/float32: memory error on an empty tensor after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import ctypes, mmap, os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x1", "c1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["c9", "c7"], ["t10"]),
         helper.make_node("Add", ["t5", "t10"], ["t11"]),
         helper.make_node("QuantizeLinear", ["t11", "c12"], ["t14"])]
graph_inputs = [helper.make_tensor_value_info("c12", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c9", TensorProto.UINT8, []),
                helper.make_tensor_value_info("c7", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x1", TensorProto.UINT8, [0])]
graph_outputs = [helper.make_tensor_value_info("t14", TensorProto.UINT8, [0])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c12": np.array(1.0, np.float32),
         "c9": np.array(1, np.uint8),
         "c7": np.array(1.0, np.float32),
         "c1": np.array(1.0, np.float32),
         "x1": np.zeros((0,), np.uint8)}

def at_page_end(x):  # a copy whose next byte cannot be touched, so that an overrun faults
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0)
    placed = np.ndarray(x.shape, x.dtype, memory, size - x.nbytes)
    placed[...] = x
    return placed

feeds = {name: x if x.dtype == object else at_page_end(x) for name, x in feeds.items()}

options = ort.SessionOptions()
options.intra_op_num_threads = 2
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
expected = np.zeros((0,), np.uint8)
np.testing.assert_array_equal(outputs[0], expected, strict=True)
print("passed")
