"""Fails while the bug is there, and exits 0 once it is fixed."""
# InstanceNormalization: memory error with mean of no elements, an empty tensor (onnxruntime 1.32.0)
import ctypes, mmap, os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from onnx import TensorProto, helper
import onnxruntime as ort

nodes = [helper.make_node("InstanceNormalization", ["input", "scale", "B"], ["output"])]
graph_inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 1, 0]),
                helper.make_tensor_value_info("scale", TensorProto.FLOAT, [1]),
                helper.make_tensor_value_info("B", TensorProto.FLOAT, [1])]
graph_outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 1, 0])]
graph = helper.make_graph(nodes, "repro", graph_inputs, graph_outputs)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
feeds = {"input": np.zeros((1, 1, 0), np.float32),
         "scale": np.array([1.0], np.float32),
         "B": np.array([1.0], np.float32)}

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
    session = ort.InferenceSession(model, options, ['CPUExecutionProvider'])
    outputs = session.run(None, feeds)
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
