"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteDiv int8/int16: wrong value with negative values (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNpTYGBgCHHzMWaAAj4GCQYWBgEGEQYOBh4gXwCImYFYBYhdgLgAiOcwYAdCQJyfl1eRVlpVpWCoEB0dqxMdG4uqhhGIZZD4LECIDAQY8KvnAUKI"
    "Dg64ei0oxq5eBKge5BcBuHqQ/BImBoYDQHyBCdU+Zqj8CyDewggLD4h+Eah+DSDmhKq3AeIYHOHBCMW4AMjqCiNUMR5wqDOA7YS5VwKITXCYz8DQ"
    "YM+Ax350QHP/GA4v/5QY09c/6PbjU8eIpAZXfsEWPgzQ/OwAxLJ4wocc+9mAdrHgyc8AsBgaAQ=="
))
feeds = {"x2": np.array([-1], np.int8), "x1": np.array([4], np.int8)}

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
low = np.array([-1], np.int8)
high = np.array([0], np.int8)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
