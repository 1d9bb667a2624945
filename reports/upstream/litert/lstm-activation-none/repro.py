"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteLSTM: wrong value with activation=NONE (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNpTYGBgCHHzMWaAAj4GCQYWBgEGEQYOBh4gXwCImYFYBYhTgHgCEO9hwA5sgTg/L68irbSqSsFQITo62tBAR9dQJzraWMcwVifaHEjGAmlDQ1RR"
    "g1iwcGwsUD8jEMsgmckChMhAAM1OdPU8QAjRwQFXrwPF2NWLANWD/CoAVw+SF2FjYAgA4gQ2VPt4gdgHiHeAwgRo2AQg/gPEGUwMDFeA2AEYWGuA"
    "WALoiBYg/gDEMaz47dNAMt+GATdghGJcABRPyYaGKGKU2MdEwE6QfLIFA33tM6WefcxI9jHisK/CkL7+qzCms30mdLbPnM72WVLPPmLyX4WhEZ3t"
    "M0YrHyWQ7BPBah8jmeEJqg/yS0sKSkvii0sSS1JpbR8XKL+n5uQgbKNtfgfJlxia4tTPhRQvTFD1oLoGVLyDqgl2aK3DiSc+eQjUX3xI4SmCVN+p"
    "QOtedyBeg8N8Caib/gMBzF1MUD4b1C52KB8ZMCC5GyYG8is3DrX4/IMtftD1IAMABDdscQ=="
))
feeds = {"c11": np.array([1.0], np.float32),
         "c8": np.array([[1.0]], np.float32),
         "c5": np.array([[1.0]], np.float32),
         "x1": np.array([1.0], np.float32).reshape(1, 1, 1),
         "x3": np.array([[1.0]], np.float32),
         "x4": np.array([[1.0]], np.float32),
         "x7": np.array([[1.0]], np.float32),
         "x9": np.array([[1.0]], np.float32),
         "x12": np.array([1.0], np.float32),
         "x13": np.array([1.0], np.float32)}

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
low = np.array([0.20998487], np.float32).reshape(1, 1, 1)
high = np.array([0.20998947], np.float32).reshape(1, 1, 1)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
