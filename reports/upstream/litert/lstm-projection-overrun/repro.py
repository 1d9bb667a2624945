"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteLSTM: memory error with large outputs (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9lb1OAkEQx+fg+BCQXHHFFRYUFBZn4gJ+kGhylTaUdufFGMRYEDDxSAg1D8CD8AAUFpaWFj6ID2Ci/9UJLJdbSPRyc/lDdmd2f7M7yU6NiK4u"
    "Ok1iq5JDJllkU5EqGFtQFqpDd9AMeqZ4O4eGg8H4fjSZ1ETN930h3APh+n7bFYHrt/Ab4F801mcPg5/pIMB6A9pT9jTxqWZFmNH4Cr7fFcVlvMuK"
    "j7cRL89qLeOlf5oneoHe8uu8KtSBFvJOsNkM+oQeMkTvkIfLmkMOkphCH9B1jug1p+ftK/ufkd6wPXl8hjiTdeqK1trcf3jGBtaK10yZ10iZJxLj"
    "ZZjnbfB325Q4z9jEO0qZ10qZ16R063eaHC+rnM/Q8MYi3fONTyjyHjsKz47lGX/kyf4zHIWPo/DmKbwNe0nxdP6SrF+v31/Rkqufp/GH4li7vqy8"
    "UxmOl71NthLZlgrc5XY497j3bXdLv6wq92kr/bXOvf4Smmvyc5j9BStwTjkelzg3k8eqZZVaEPvLXO9o7LbzxNXHjKxR7RtZE21V"
))
feeds = {"c14": np.full((64, 1), 1.0, np.float32),
         "c13": np.array([1.0], np.float32),
         "c12": np.array([1.0], np.float32),
         "c11": np.array([1.0], np.float32),
         "c9": np.full((1, 64), 1.0, np.float32),
         "c5": np.array([[1.0]], np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "c8": np.full((1, 64), 1.0, np.float32),
         "x1": np.array([1.0], np.float32).reshape(1, 1, 1),
         "x7": np.full((1, 64), 1.0, np.float32)}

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
low = np.full((1, 1, 64), 0.10077052, np.float32)
high = np.full((1, 1, 64), 0.10077651, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
