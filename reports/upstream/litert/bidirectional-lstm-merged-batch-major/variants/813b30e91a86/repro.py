"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with input bw_projection, input fw_projection, large outputs, merge_outputs=1, time_major=0 (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9l71u01AUx09S56PNBy4YmiKGDB06uJLvddqA1LWIgbFDJctqaWinqo1UR1gRAw/AyMDAA/AAPEAHHoAH4AEYOjAwsNH/TQ7RjWU7lereY/2U"
    "3HvP9f+c4+uP2yWi/ZevfWJrU4csssmhOjXRtsES2ACfwBW4pnS7UJyfx6ej8bgrukEQSOFuCTcIhHS90A36rghD/EqZ6Pam3f5ct5i595L9yh//"
    "wpBK0HymxWDh0M1OxJj0b+KYzqjP/HtMur8Df1Ube+avxv80iI5QsGFzXu8peA9+qTrjZFfALRN9BhYKOwQ/wSsE8Q10K0QfwV/wtkr0A+zWiL4C"
    "ByF+ANfgYJnoO/BWiL6AeiM7vk0tnl3KthKTZWodDKQ313cXvTLrVfP0xPPC9Uq5ejuG9bYN6/UK07vVehHSsJ4wtj7V+KBPZvV2DOttk7H1OdHr"
    "Gdbzi9NbWqCpxmJhNr9YktH7LxbFvh+qC55nsfCNvo9i0Tes98Ls9ZPCsJ40u16kn/g+7Gh6Tqpe3v1Vzrl+D8Dpu8OLUTQcRYeX0ZvopBC9rPHW"
    "VG9wcnbGavef37Hh/I4T+RX1vG5mjEeynzn/sbbOy+yv9hIVrlmNdxX4TCd8olODdVqTfda0fireVfAQPJpULP9+Wl+wn2lr9Xe0/Y/av/0GeyqG"
    "jAJ7HN8/WIvjXeH2MudS47Zubc63wjn977e0Gqu2zfGuppyDEjVQfaq+T8Aa6KTMSbNF9Uqrj5WYo9sNUS3PvQ=="
))
feeds = {"c20": np.array([1.0], np.float32),
         "c18": np.full((1, 6), 1.0, np.float32),
         "c16": np.array([[1.0]], np.float32),
         "c15": np.array([[1.0]], np.float32),
         "c14": np.array([[1.0]], np.float32),
         "c12": np.array([1.0], np.float32),
         "c11": np.array([1.0], np.float32),
         "c7": np.full((1, 6), 1.0, np.float32),
         "c6": np.full((1, 6), 1.0, np.float32),
         "c5": np.full((1, 6), 1.0, np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "x1": np.array([1.0, 1.0], np.float32).reshape(2, 1, 1),
         "x2": np.array([[1.0]], np.float32),
         "x10": np.array([1.0], np.float32),
         "x13": np.full((6, 1), 1.0, np.float32),
         "x17": np.full((1, 6), 1.0, np.float32),
         "x19": np.full((1, 6), 1.0, np.float32),
         "x21": np.array([1.0], np.float32),
         "x22": np.array([1.0], np.float32),
         "x23": np.full((6, 1), 1.0, np.float32)}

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
low = np.full((2, 1, 12), 0.10077126, np.float32)
high = np.full((2, 1, 12), 0.10077577, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
