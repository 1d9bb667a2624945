"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with large cells, large outputs, merge_outputs=1, time_major=0 (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9l79OwlAUxg8FAQUVsSqDA4ODQ016C4gmrBoHRweTpjGKOvmHxBIb4sADODr4CD6AD+DgA/gAPoCDg6ObfpdeyOWmrQve0/yS9p5z+51zuC23"
    "VSI62N2vkbA5qlCGSmRSnoq4LoE0WAMP4AV8UrRdguurq+C82+tVWdV1XbZtbTDLdbcs27NcxizmeThxbGXYDofZ2HBzGO0owzwaZ54HvRRYlXLI"
    "4JCtpOSoxhdxhDPyo/i6IDreRDzvTWkUz/1mgagD+oVxvQq4Ax+8z7jZC7AMokeQQWM74B3sIYlnUJ0iugff4DRL9AZaOaInYCLFPvgEh9NEr8Ce"
    "GdeLym9d8rco3nit2QQ/XwdtZ1OzXmNieobQSyXpMc31MUezHpt4P7MJ/vYm6dVrkLb1MtCrTU4vLe6ZitHkvoDprS9wNOvV9a6XoKn3/RkwW+v7"
    "LGB1zXoNbb9fqLelWW9br55j612fTlPZP1UkPTNSL+l5NhI058H57dF11+90/aMb/9g/+1e92VCvfXZxIdT+v74TzfWdKPVN6v+oGOP3ayx2/qK0"
    "7gwRz/faU6KGnNh1YxtLfBtbEDqzg++QsH883wVQjlnPK3/s7+ekfpvS9wD/nvkCO1wzpuG2yO8HNi3ynRHXWVFHQVzLVhR1phXfsC5DjMv1qfcY"
    "plSWfIuDFUO0BJYj5kTZX/2K6k9GmSPbL1xp0vg="
))
feeds = {"c26": np.full((6,), 1.0, np.float32),
         "c25": np.full((6,), 1.0, np.float32),
         "c16": np.full((6, 1), 1.0, np.float32),
         "c12": np.full((6,), 1.0, np.float32),
         "c11": np.full((6,), 1.0, np.float32),
         "c6": np.full((6, 6), 1.0, np.float32),
         "c5": np.full((6, 6), 1.0, np.float32),
         "c3": np.full((6, 1), 1.0, np.float32),
         "x1": np.array([1.0, 1.0], np.float32).reshape(2, 1, 1),
         "x2": np.full((6, 1), 1.0, np.float32),
         "x4": np.full((6, 1), 1.0, np.float32),
         "x7": np.full((6, 6), 1.0, np.float32),
         "x10": np.full((6,), 1.0, np.float32),
         "x14": np.full((6, 1), 1.0, np.float32),
         "x15": np.full((6, 1), 1.0, np.float32),
         "x18": np.full((6, 6), 1.0, np.float32),
         "x19": np.full((6, 6), 1.0, np.float32),
         "x20": np.full((6, 6), 1.0, np.float32),
         "x27": np.full((6,), 1.0, np.float32)}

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
low = np.full((2, 1, 12), 0.10077128, np.float32)
high = np.full((2, 1, 12), 0.10077575, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
