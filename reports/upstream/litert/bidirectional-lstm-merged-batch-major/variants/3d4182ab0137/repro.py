"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with merge_outputs=1, time_major=0 (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9l79OwkAcx3+UAiKIqFUZHDo4ONSkV0AwYdU4ODqYNI0R1Mk/JJbYEAcfwNHBR/ABfAAHH8AH8AEcHBzd9Hv0MEfTwoL3az5Je/e7+/5+vx7H"
    "1SSig939KgkrUYV0KpNBM1TEcxmkwTp4AC/gk+LtAlxdXgZnvX7fZKbrumzb2mSW6zYt27Ncxizmebhx7EizHTazkebG0NuJNHNv3Hke9FJgTYpB"
    "xyVbORJj1L+IKxwx8+dfE8T7G/DntSn/+fN+o0DUBXeFUb0KuAUfvM6Y7AVYGtEj0FHYLngHewjiGZgZonvwDU6yRG+glSN6AgZCvAOf4DBP9Ars"
    "2VG9uPg2pP4WJVtKvOsk430dZ0uxXn1qepqYMzVOjynOjzmK9djU65ke09/ZIrV6dVK2XgZ61enppQf7V6iXStALmNr8AkexXk3tegkaavfPgNlK"
    "97OA1RTr1ZW9v1CvqVhvW62eY6tdn04jcn6qSHpGrN6437M+RnMenN0cXfX8bs8/uvaP/dN/1ZsL9Tqn5+dC7f/zayvOrx3Jb1r/R9mEfr/KEscv"
    "SetOk+bLiPly4tSNYyzxY2xhEG+YR0nUj8e7ABYT1vPqhPN9Saq3IX0P8O+ZL7DDNRMKbov4fmB5Ee+seM6KPAriWbai9J7k9mFemmiX84vOMQxp"
    "UepbGqwYomWwEjMmzibVK64+emSMbL8iI9Kq"
))
feeds = {"c26": np.array([1.0, 1.0, 1.0], np.float32),
         "c25": np.array([1.0, 1.0, 1.0], np.float32),
         "c16": np.array([[1.0], [1.0], [1.0]], np.float32),
         "c12": np.array([1.0, 1.0, 1.0], np.float32),
         "c11": np.array([1.0, 1.0, 1.0], np.float32),
         "c6": np.full((3, 3), 1.0, np.float32),
         "c5": np.full((3, 3), 1.0, np.float32),
         "c3": np.array([[1.0], [1.0], [1.0]], np.float32),
         "x1": np.array([1.0, 1.0, 1.0, 1.0], np.float32).reshape(4, 1, 1),
         "x2": np.array([[1.0], [1.0], [1.0]], np.float32),
         "x4": np.array([[1.0], [1.0], [1.0]], np.float32),
         "x7": np.full((3, 3), 1.0, np.float32),
         "x10": np.array([1.0, 1.0, 1.0], np.float32),
         "x14": np.array([[1.0], [1.0], [1.0]], np.float32),
         "x15": np.array([[1.0], [1.0], [1.0]], np.float32),
         "x18": np.full((3, 3), 1.0, np.float32),
         "x19": np.full((3, 3), 1.0, np.float32),
         "x20": np.full((3, 3), 1.0, np.float32),
         "x27": np.array([1.0, 1.0, 1.0], np.float32)}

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
low = np.full((4, 1, 6), 0.100771315, np.float32)
high = np.full((4, 1, 6), 0.10077571, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
