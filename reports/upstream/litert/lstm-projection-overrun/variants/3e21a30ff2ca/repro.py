"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: memory error after XNNPACK (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9l71u01AUx48T06QkDW5rIHwMHhgYjOTrOGmQuoIYGBmQrKiiaTtVbSUcYVUMPAAjAwMPwAPwAB14AB6AgZGhAyMb/K99Ut1Y9wYJOfdYP8W+"
    "99j/c8/9UE5ARC+ePh8QW4/65JJHPrWpi2cPNMED8AFcgEvS26nk5CQ/mp2fByJI0zQW4SMRpqkYhmISpmKMnwlu4rjaHpXtg4X2ZO6eVJqlN24m"
    "E3KgeV+JwcWlmleJserfxVW+0b7yTxi9vw9/mRvvyl/2HyBZ38CP7qLePfAW/JR5xscuQNgg+ghcJPYMfAfPEMQXEFwjeg9+g4M1fBPstog+Ax8h"
    "vgOX4OU60VcQXSf6BNodoqyjj++hEs8umc1hTCbXwTTeWWhbvd7Ist6wNj1MMQVLNEu9ca16Dmua9SK7euKxZb3687l0/sTIst7Qsl5idz8IYW2/"
    "y3imi8tzpeuz0BuRtfkr9BLLeoP69JqKnmPQy4Xd8eWx3fWSDy3r7ZDV/ZeP7ek1i/USVf4f9hU9X6vn/Gc+b4CjN3uns+xslu29zl5lh7Xomfo3"
    "Sr3p4fExq61+fPuWx7dfGV9d50tg6M8GYiXnmVkvNr5/U1nnDfaXtQtKBUKZQC2uYlAWEEoC6hTxlnnr8XzJeDfBFtguZmj5/rwD7i6pn3rKfPtK"
    "vSXrxV/giYzBMKERx/QH5nGMG/y8ybFv8bNq2zw2n8c5b1/n8be4bY1z42q+0VDWWZP7ZX5vgdugr3lHZ//Kly4/rubcmttfJ/nTEQ=="
))
feeds = {"c27": np.array([1.0], np.float32),
         "c26": np.array([1.0], np.float32),
         "c25": np.array([1.0], np.float32),
         "c28": np.full((32, 1), 1.0, np.float32),
         "c20": np.full((1, 32), 1.0, np.float32),
         "c19": np.full((1, 32), 1.0, np.float32),
         "c18": np.full((1, 32), 1.0, np.float32),
         "c16": np.array([[1.0]], np.float32),
         "c15": np.array([[1.0]], np.float32),
         "c14": np.array([[1.0]], np.float32),
         "c11": np.full((32, 1), 1.0, np.float32),
         "c9": np.array([1.0], np.float32),
         "c6": np.full((1, 32), 1.0, np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "x1": np.array([1.0], np.float32).reshape(1, 1, 1),
         "x2": np.array([[1.0]], np.float32),
         "x5": np.full((1, 32), 1.0, np.float32),
         "x7": np.full((1, 32), 1.0, np.float32),
         "x8": np.array([1.0], np.float32),
         "x10": np.array([1.0], np.float32)}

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
low = np.full((1, 1, 32), 0.10077093, np.float32)
high = np.full((1, 1, 32), 0.1007761, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
