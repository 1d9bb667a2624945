"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteLSTM: SIGSEGV on invalid input (recurrent_to_cell must have the axes cells outputs and has shape) (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9lcFOwkAQhqcFERVJDz304KEHDh5qwloJMdHoweiFoweTpjEGMR4ImFgSwomDD8CD8AAefAwfxAcw0X90gW2zpQmBTvNDujudb2Z323GJ6Pa6"
    "5ZO0KjlUJItsKlMF9xZUgGrQIzSBPkhv51C/1xs+DUYjV7hBEIi6dyS8IGh6IvQCH78h/oWIj9bDv+EwxPMGdKDELOJSzUowk/4VXP9PlOf+npTe"
    "34Y/12rN/Xn+qkQ0hialOG8fakHvvCYINoG+oWeT6BO6xGJNIQdJvEFfUHdrOe9QiX9G6WZIpRnvU1v4sbHN845z5om18cwMJs+3TylfXjNn3knO"
    "PH99vILCM1J4Q5FvfcPGenmUxYu/fojvKDxbyzNWrI/7QX8QvQyi+9foIepsmrfL56XT7S5oTHBi68kjqrka/t2K54fnI9FYev5+FNPlP9s/U/pz"
    "b+J2wG1lW3apnSXfw0pGv6sq62Er/bEme/UNNE2J78gcOPeSzKss74syr2SNbKayXrMxrnVP45tVj+79WHT88UVyX34B05Z5+A=="
))
feeds = {"c13": np.array([1.0], np.float32),
         "c12": np.array([1.0], np.float32),
         "c11": np.array([1.0], np.float32),
         "c9": np.array([[1.0]], np.float32),
         "c7": np.array([[1.0]], np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "x1": np.array([1.0], np.float32).reshape(1, 1, 1),
         "x5": np.array([[1.0]], np.float32),
         "x2": np.zeros((0, 1), np.float32)}

try:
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
except Exception as error:  # no result is defined, so a clean error is fine
    print("refused:", error)
    raise SystemExit(0)
print("passed")
