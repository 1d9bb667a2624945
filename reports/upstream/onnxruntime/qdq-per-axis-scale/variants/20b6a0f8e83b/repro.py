"""Fails while the bug is there, and exits 0 once it is fixed."""
# QuantizeLinear int8/float32: memory error on invalid input (the scale and the zero point must have one shape) after QDQSelectorActionTransformer (onnxruntime 1.32.0)
import ctypes, mmap, os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper, numpy_helper
import onnxruntime as ort

nodes = [helper.make_node("DequantizeLinear", ["x4", "c1"], ["t5"]),
         helper.make_node("Softmax", ["t5"], ["t6"]),
         helper.make_node("QuantizeLinear", ["t6", "x1", "c8"], ["t9"])]
graph_inputs = [helper.make_tensor_value_info("c8", TensorProto.INT8, []),
                helper.make_tensor_value_info("x4", TensorProto.INT8, [1]),
                helper.make_tensor_value_info("x1", TensorProto.FLOAT, [0])]
graph_outputs = [helper.make_tensor_value_info("t9", TensorProto.INT8, [None, None, None, None, None, None])]
constants = [numpy_helper.from_array(np.array(1.0, np.float32), "c1")]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs, constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"c8": np.array(1, np.int8), "x4": np.array([1], np.int8), "x1": np.zeros((0,), np.float32)}

def at_page_end(x):  # a copy whose next byte cannot be touched, so that an overrun faults
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0)
    placed = np.ndarray(x.shape, x.dtype, memory, size - x.nbytes)
    placed[...] = x
    return placed

feeds = {name: x if x.dtype == object else at_page_end(x) for name, x in feeds.items()}

try:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry('session.x64quantprecision', '1')
    options.add_session_config_entry('session.qdq_matmulnbits_accuracy_level', '1')
    options.add_session_config_entry('session.disable_double_qdq_remover', '1')
    session = ort.InferenceSession(model, options, ['CPUExecutionProvider'], disabled_optimizers=['WeightBiasQuantization'])
    outputs = session.run(None, feeds)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
