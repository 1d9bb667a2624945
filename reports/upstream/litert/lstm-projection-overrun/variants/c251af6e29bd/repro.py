"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: memory error with large batch, optimiser on (litert 2.4.1)
import base64, ctypes, mmap, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9Vz1O40AUfoFAfjEBDISfIgUFhVfK2F4SJFrQFpQUSFaEIECFIBKOsNAWe4Att9iCA+wB9gApOMAegANQUFDSwTfJODsZ2Y4QZp71KfbM83zv"
    "fc8e59WI6GBv3yFhBlUpSxUyKU9lXFeASWAD+AX0gCeKtiuOy8vgvHt7W2M1z/NsZn1hlucxx2Ity2MMPy2c2LY6Xh+MO6PjoburDHNvnLRalAHn"
    "uhRDFodsFSVG1b+MY3BHfujvCkT7m/Dn2lSG/nz+AGL1gH/lUb414DvwyH2wWA+wJoh+A1kI2wEegG8I4i9QmyL6CbwAp9NYD9jJEf0BTIT4A3gC"
    "DgtE90C9SHQH5EtEfik6vk0pnh2KtwlR60zMPJ9r242RsY/yZcS68Xy2Zj6WGl8mQcv/fFup55dYP9bQnN9Xzfltac7P1cvHmDY9+Xx7tHyfz+eQ"
    "tve9z7etma+ZHl+4VxsxmnK+gOmtX+Dq1TNokNb3L2C2Zj4nVT3Hfd8D5mrdrwPW1Pp9D+y68v+wKvGZkXxJz7uRwDcLnN8cXXX9Ttc/uvaP/bNU"
    "+OLmZwZ87bOLC8H2+fmdaM7vRMkvrf1zMmbed7bf9XxalJ4tSvtE+O7yXgWtAaEtoJzoWtAGEFoAKvXjG+hkiPrw+OaAeWChX5Hk/WhlTL9kSPU1"
    "pf6K94fPwC6PIaaAdRHbK6woYiyI61kRe0lcy5ZX8gjHp4UeC2LMlPYAdY2c0C2sMx/j+i4By0A14p4oU59XrtfqGH2yEZqG9gbF4NE1"
))
feeds = {"c27": np.array([[1.0], [1.0], [1.0]], np.float32),
         "c22": np.array([[1.0, 1.0, 1.0]], np.float32),
         "c21": np.array([[1.0, 1.0, 1.0]], np.float32),
         "c26": np.array([1.0], np.float32),
         "c17": np.array([[1.0]], np.float32),
         "c25": np.array([1.0], np.float32),
         "c16": np.array([[1.0]], np.float32),
         "c24": np.array([1.0], np.float32),
         "c11": np.array([1.0], np.float32),
         "c5": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "c9": np.array([[1.0, 1.0, 1.0]], np.float32),
         "c8": np.array([[1.0, 1.0, 1.0]], np.float32),
         "x1": np.full((1, 14, 1), 1.0, np.float32),
         "x4": np.array([[1.0]], np.float32),
         "x7": np.array([[1.0, 1.0, 1.0]], np.float32),
         "x12": np.array([1.0], np.float32),
         "x13": np.array([1.0], np.float32),
         "x14": np.array([[1.0], [1.0], [1.0]], np.float32),
         "x18": np.array([[1.0]], np.float32),
         "x20": np.array([[1.0, 1.0, 1.0]], np.float32)}

def at_page_end(x):  # a copy whose next byte cannot be touched, so that an overrun faults
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0)
    placed = np.ndarray(x.shape, x.dtype, memory, size - x.nbytes)
    placed[...] = x
    return placed

feeds = {name: x if x.dtype == object else at_page_end(x) for name, x in feeds.items()}

kernels = OpResolverType.BUILTIN
interpreter = Interpreter(
    model_content=model, experimental_op_resolver_type=kernels, num_threads=1
)
inputs = [t["index"] for t in interpreter.get_input_details()]
interpreter.allocate_tensors()
for index, feed in zip(inputs, feeds.values()):
    interpreter.set_tensor(index, feed)
interpreter.invoke()
outputs = [interpreter.get_tensor(t["index"]) for t in interpreter.get_output_details()]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.full((1, 14, 3), 0.1007713, np.float32)
high = np.full((1, 14, 3), 0.10077573, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
