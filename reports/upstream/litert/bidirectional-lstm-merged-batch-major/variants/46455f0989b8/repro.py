"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with large batch, merge_outputs=1, time_major=0 (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9lz1Ow0AQhSfBkIRAMGAgBUUKCgojeZ0/kGhBFJQUSJEVQYAKQRCOsBAFB+AAHICCA3AACg7AATgABQUlBRK8TTbRxrKTJpmxPtm7O+s3M15b"
    "6wIRHezuF0lZjvJkkEkWpWkGbRNMgDXwBN7BL0XbFbi8uAjOWre3BVGo1Wpiy94QNs6u7Xh2TZRs4Xm4cJ1wv9PpF/391a6/G+6X/rjyvFAMCbCq"
    "tQ0cuplD/GdwdGake/4lRbS/BX9ZK7PnL8etLFET3Gf79fLgDnzKuuNmr8BOEj0CA4Vugg+whyBeQGGS6AH8gJMp1B9sp4iegYUQ78EXOMwQvQFn"
    "ul8vKr51bXyb4i2hiDO5LhpucWR6ySGabT1RZdarMOuVeJ+fcNj0ZP6NLeLV2yS259fWKzHrFZn1XGa9Cvf3TIxMT94vM0BX5hcI3noGZWa9KrF+"
    "PwNRZNYrM+ttsr4PgeuG9k95Tc+K1Bu0HjIDxufA2U39suU3W3792j/yT8eqN9vRa5yenyu18ed3zJzfcSi/UX3PkjHjvluJnb+orbuk8pd7bWxt"
    "CdtaSqldt9SQ29hsO95OHjlVPxnvPFiIWc8rQ/b3Oa3elvY/IP9vvsGO1IwpqKPi+YNlVKwp1Z5VMedUW7cplaMRGptTNTBVf/f9n4+4R1bLudu3"
    "2F4xREtgOWJOlA2rV1R9jNAc3f4BhqbSwA=="
))
feeds = {"c23": np.array([1.0], np.float32),
         "c17": np.array([[1.0]], np.float32),
         "c16": np.array([[1.0]], np.float32),
         "c14": np.array([[1.0]], np.float32),
         "c10": np.array([1.0], np.float32),
         "c9": np.array([1.0], np.float32),
         "c8": np.array([1.0], np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "c2": np.array([[1.0]], np.float32),
         "c6": np.array([[1.0]], np.float32),
         "c21": np.array([1.0], np.float32),
         "x1": np.full((9, 1, 1), 1.0, np.float32),
         "x5": np.array([[1.0]], np.float32),
         "x7": np.array([[1.0]], np.float32),
         "x13": np.array([[1.0]], np.float32),
         "x15": np.array([[1.0]], np.float32),
         "x18": np.array([[1.0]], np.float32),
         "x22": np.array([1.0], np.float32)}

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
low = np.full((9, 1, 2), 0.100771345, np.float32)
high = np.full((9, 1, 2), 0.10077569, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
