"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with input bw_output_state, merge_outputs=1, time_major=0 (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9l7FO40AQhsdOgJBAMOA7gkSRgoLCJ3k3CQGJ9k4UlFcgWRaCABUKSDg6C1FQUFJecQUPwAPcA1DcA/AAFJQUFJR03L9kgY1lEwnCTPQp8eys"
    "/5nRJhlXiejnj7UaaStThfLkkEsFGsO1A3JgHvwGl+CO0q0N9tvteLdzdFQV1SAIpO99E14QiJrnh16w5IkwxLsUCbffdUvPf/WK5nN0rScafhWO"
    "T2FIZEFzzsghj5dpTiLHZPwYXt0dhZf4uiY93kW86o3zEq/WT0tEN+C+1Ks3C47BreozbnYJPJvoD8ijsQfgGqwiib+gOkR0Bh7A9jDRFVgZIboA"
    "LlI8AXdgfZToH/CLROfFt/NbMPJZoWyzNVbGujoHLdno8X1Ez3pD61XPH5ie3UfzSU8sMestMus1mPXqvOdFSGY9wdZPtd5qEq/eIrNeg1mvzqxX"
    "G5xero+mWosFb32xJNbvXyx4/x9i0WTWW+btpxTMejIxr1UMPTdVz3rn/DIBdn9t7Heig060cRhtRjufqjfe1Wvt7O1ptc+vb4u5vq1EfYP6PbMz"
    "1iPZzNzvGufO1vFqtscoTRijaURP+RibSY3Mpad8u3WUdf9UvpNgCkynnOdKn+eJstFv13j+UM9P9+C70sxoqK9zeYSVdW4lfV3UeRf0tWkTurbh"
    "xNqQrj+n/Y7uy2TKPSyj5mefyv8L+ApmUvakWb9+pfUnn9hj2n8Mn9Xm"
))
feeds = {"c25": np.array([[1.0], [1.0]], np.float32),
         "c20": np.array([1.0], np.float32),
         "c18": np.array([[1.0]], np.float32),
         "c16": np.array([[1.0]], np.float32),
         "c15": np.array([[1.0]], np.float32),
         "c14": np.array([[1.0]], np.float32),
         "c12": np.array([1.0], np.float32),
         "c11": np.array([1.0], np.float32),
         "c7": np.array([[1.0]], np.float32),
         "c6": np.array([[1.0]], np.float32),
         "c5": np.array([[1.0]], np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "x1": np.array([1.0, 1.0], np.float32).reshape(2, 1, 1),
         "x2": np.array([[1.0]], np.float32),
         "x10": np.array([1.0], np.float32),
         "x17": np.array([[1.0]], np.float32),
         "x19": np.array([[1.0]], np.float32),
         "x21": np.array([1.0], np.float32),
         "x22": np.array([1.0], np.float32)}

kernels = OpResolverType.BUILTIN
interpreter = Interpreter(
    model_content=model, experimental_op_resolver_type=kernels, num_threads=1
)
inputs = [t["index"] for t in interpreter.get_input_details()]
interpreter.allocate_tensors()
for index, feed in zip(inputs, feeds.values()):
    interpreter.set_tensor(index, feed)
interpreter.set_tensor(22, interpreter.get_tensor(0))
interpreter.invoke()
outputs = [interpreter.get_tensor(t["index"]) for t in interpreter.get_output_details()]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.100771345, 0.044917677, 0.100771345, 0.044917677], np.float32).reshape(2, 1, 2)
high = np.array([0.10077569, 0.04492214, 0.10077569, 0.04492214], np.float32).reshape(2, 1, 2)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
