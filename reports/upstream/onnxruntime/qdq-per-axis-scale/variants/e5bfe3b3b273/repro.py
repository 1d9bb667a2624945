"""Fails while the bug is there, and exits 0 once it is fixed."""
# DequantizeLinear+Where+QuantizeLinear int8/float32: memory error on an empty tensor after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import ctypes, mmap, os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "x1"], ["t5"]),
         helper.make_node("DequantizeLinear", ["c7", "c1"], ["t8"]),
         helper.make_node("Where", ["c9", "t5", "t8"], ["t10"]),
         helper.make_node("QuantizeLinear", ["t10", "x3", "x5"], ["t11"]),
         helper.make_node("Abs", ["t11"], ["t12"])]
graph_inputs = [helper.make_tensor_value_info("x1", TensorProto.FLOAT, [0]),
                helper.make_tensor_value_info("c9", TensorProto.BOOL, [1]),
                helper.make_tensor_value_info("c7", TensorProto.INT8, []),
                helper.make_tensor_value_info("c1", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x4", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x3", TensorProto.FLOAT, []),
                helper.make_tensor_value_info("x5", TensorProto.INT8, [])]
graph_outputs = [helper.make_tensor_value_info("t12", TensorProto.INT8, [None])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8).SerializeToString()
feeds = {"x1": np.zeros((0,), np.float32),
         "c9": np.array([True], bool),
         "c7": np.array(1, np.int8),
         "c1": np.array(1.0, np.float32),
         "x4": np.array([1], np.int8),
         "x3": np.array(1.0, np.float32),
         "x5": np.array(1, np.int8)}

def at_page_end(x):  # a copy whose next byte cannot be touched, so that an overrun faults
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0)
    placed = np.ndarray(x.shape, x.dtype, memory, size - x.nbytes)
    placed[...] = x
    return placed

feeds = {name: x if x.dtype == object else at_page_end(x) for name, x in feeds.items()}

options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.x64quantprecision', '1')
options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
options.add_session_config_entry('session.disable_double_qdq_remover', '1')
session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
outputs = session.run(None, feeds)
print("passed")
