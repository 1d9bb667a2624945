"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with input fw_output_state, merge_outputs=1, time_major=0 (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9lzFP20AUx18cE0ISgltcGqQOGRg6GMl3ThqQWKkYGBkqWRaCNJmiBKmOsBBDh46MDB36AfoB+gEY+gH4AAwdO2RgZIP/kQOdLbuu2uSe9ZPs"
    "u3f+v/d8tp6bRHTwft8jaXVqkEkW2VSmGq4tUAQb4BJcgQml20gwHEb98dlZkzV93+euw7Yd32ee4waOz9oOCwKccOZssti4Ox3n8fEndy8xLLxx"
    "EgRUgOYbJQYTh2pWIsakfw3HdEX52b8lSfe34S9qYz37i/kvVaJf4LYa11sH5+C3qDNudgUcg+grMFHYE3AD9hDED9BcILoAd+Bjiega7CwSfQc2"
    "QvwMJuDDEtFP4FaIvlX+HN9bJZ4dyraCJMvEPuhyLzb2P3pGjuajHtvSrNfRrPdOs15bs97s9stf7U/GNesxzXqutucn5rvx7Tl/vbZmvZZmPT47"
    "vWKOppiLmN78Ik+zXoe0fs8i1tL6vkecadbjM62nkVdP3kr0aw1Fz07VK/yj3gronx6OxuHJODz8FB6FvbnqLU/1ur3BQKrNP79jzfkdJ/Kb1ffM"
    "yJgPeSdzva3sc0P6i94erTShjaZF2eWjbSbRMlcf453mUZf1E/G+AC/Basr708j5n6gr9baV/w/x/3QLdoVmRkFdGcs9rCZjqsrriox7RV6rVpa5"
    "lRJzC1LflONqfZP3eMqZlDkR/yuwBl6nrEmzvHql1cdMrFHtAaVM1fg="
))
feeds = {"c23": np.array([1.0], np.float32),
         "c18": np.array([[1.0]], np.float32),
         "c17": np.array([[1.0]], np.float32),
         "c16": np.array([[1.0]], np.float32),
         "c15": np.array([[1.0]], np.float32),
         "c13": np.array([[1.0]], np.float32),
         "c12": np.array([1.0], np.float32),
         "c11": np.array([1.0], np.float32),
         "c10": np.array([1.0], np.float32),
         "c6": np.array([[1.0]], np.float32),
         "c5": np.array([[1.0]], np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c2": np.array([[1.0]], np.float32),
         "x1": np.array([1.0, 1.0], np.float32).reshape(2, 1, 1),
         "x3": np.array([[1.0]], np.float32),
         "x7": np.array([[1.0]], np.float32),
         "x14": np.array([[1.0]], np.float32),
         "x21": np.array([1.0], np.float32),
         "x22": np.array([1.0], np.float32),
         "x24": np.array([[1.0], [1.0]], np.float32)}

kernels = OpResolverType.BUILTIN
interpreter = Interpreter(
    model_content=model, experimental_op_resolver_type=kernels, num_threads=1
)
inputs = [t["index"] for t in interpreter.get_input_details()]
interpreter.allocate_tensors()
for index, feed in zip(inputs, feeds.values()):
    interpreter.set_tensor(index, feed)
interpreter.set_tensor(20, interpreter.get_tensor(19))
interpreter.invoke()
outputs = [interpreter.get_tensor(t["index"]) for t in interpreter.get_output_details()]
y = np.asarray(outputs[0])  # low and high allow for rounding
low = np.array([0.044917677, 0.100771345, 0.044917677, 0.100771345], np.float32).reshape(2, 1, 2)
high = np.array([0.04492214, 0.10077569, 0.04492214, 0.10077569], np.float32).reshape(2, 1, 2)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
