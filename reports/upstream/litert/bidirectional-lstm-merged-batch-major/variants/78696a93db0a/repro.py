"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with merge_outputs=1, time_major=0, second run (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9l7FO21AUhn+c0AQCwQSXZuiQoUMHV/J1QkIkVlCHjh0qRRYqKUwIItVRLdSBB2Bk4BF4AB6AoQ/QB+gDdGBgZGv/G1/QjWWTJZxjfUp877n+"
    "zzm5NzpuAfi896kNY3U0UYYLD1Ws8N4lJfKOXJJbcod8O9WcnCRH47OzlmoNBgPV9z8on58dP4j8ger6Kor4JQyy40E6rqbG24/uYWZYe/NLFGGB"
    "mm+tGMq8bHMzMWb9V3ilK6pP/h1Dvr9Hf10b98lfz3s1YETOa9N6TfKT/NV15sNuie8AV6TMwo7IH/KRQdyQ1iJwQR7It1fAb7JTAa6JxxDPyR35"
    "sgT8IsHytF5efO+t+R0U24KhyPQ+GIZKWC+Q1VP9uek5MzRTvW1hvZ6wXldYryOs1xben3LnQec/3IZYPSd6XWG9LWG9trBeOD+90gxNPZco2fyS"
    "jrBeD6LnL+lD9P8sUVuZ/qlp6Xm5es/Vy3lmfo0c/dg/Hcejcbz/Pf4aH76o3mqqNzw8PjZqL5/fgXB+B5n85nXenYL5OOwWrt+w9rlj/HWvzdYW"
    "bGtRMV0321joNrY2iTfNo27qp+NdJ42C8/NmRn9ft+rtWe8D+n3mnuxqzYKCBiaOf7RVE9uaua+ZmF1zb9uSibmamauYvBtmfNHUo5TzDPt3fhzb"
    "mOwY4DXZzFmTZ7PqlVefcmaNbf8B83HR3w=="
))
feeds = {"c21": np.array([1.0], np.float32),
         "c20": np.array([1.0], np.float32),
         "c19": np.array([1.0], np.float32),
         "c18": np.array([[1.0]], np.float32),
         "c17": np.array([[1.0]], np.float32),
         "c16": np.array([[1.0]], np.float32),
         "c14": np.array([[1.0]], np.float32),
         "c13": np.array([[1.0]], np.float32),
         "c10": np.array([1.0], np.float32),
         "c8": np.array([1.0], np.float32),
         "c6": np.array([[1.0]], np.float32),
         "c5": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "c2": np.array([[1.0]], np.float32),
         "x1": np.array([1.0, 1.0], np.float32).reshape(2, 1, 1),
         "x4": np.array([[1.0]], np.float32),
         "x7": np.array([[1.0]], np.float32),
         "x9": np.array([1.0], np.float32),
         "x15": np.array([[1.0]], np.float32)}

kernels = OpResolverType.BUILTIN
interpreter = Interpreter(
    model_content=model, experimental_op_resolver_type=kernels, num_threads=1
)
inputs = [t["index"] for t in interpreter.get_input_details()]
interpreter.allocate_tensors()
for _ in range(3):
    interpreter.reset_all_variables()
    for index, feed in zip(inputs, feeds.values()):
        interpreter.set_tensor(index, feed)
    interpreter.invoke()
outputs = [interpreter.get_tensor(t["index"]) for t in interpreter.get_output_details()]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.100771345, 0.100771345, 0.100771345, 0.100771345], np.float32).reshape(2, 1, 2)
high = np.array([0.10077569, 0.10077569, 0.10077569, 0.10077569], np.float32).reshape(2, 1, 2)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
