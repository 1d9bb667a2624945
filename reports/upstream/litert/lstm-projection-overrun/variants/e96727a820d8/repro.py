"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: memory error with large outputs, optimiser on (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNrdV71u01AUPnHcJJDmh2Ig/AwZMjC4kv/SpFIluoAYOjIgmahQ04qhP0g4IurUgbEDAyMPwNAH6APwAAw8AA/A0JEBqXw3vgk35toN1eUOHOuT"
    "7XOu/Z2/a+u0iejJow2fuNSpRSY1yaIKLeK+CRSBDvABeG4QHRsklT3gYH9/tDM8PGy77TAMPc9edu0w7NvuwA5dB6cBLjw/pXYSdTCj7k1Wd1Nq"
    "thpXgwH4FgAbeAy8A86AZ4XfPpk4RGmmfC4hTjNlb8nD4+uOHlz2+bXp85fF/8/HSndPeOcijoS/MuUPOOTrLaxnvducrmf2r2hmp0a0Xpv1mdmO"
    "gR/AS7zsC7CG/v4EWGj8I+A78BROfAYcNNxHoFIiioFvwEaZ6BTowMX3wE/g1RVwAutXiU6AVhX9CZxVZ/ll/t7/I6dyKXBkCdu3kbeima+rmc9R"
    "xmdcwMnska+7foFePldzPj19+Rzz9dXxFTmfkcHL9COXlOezkWMfdTXz9fTWb7SqNr5GDmdxXD9X235I+HzNfIFmvq62/kz4+pr5VufmK6j4fgbz"
    "7wdDwX6PVubnKyrIZ+T25uYzFez3yOul5oWWwGdJ+yWvPkZOfEy/83bzYBi/Hsabb+IX8bYSvix7LeGLtnd3Odu/j29Lc3xbqfhU/d8bGfbY/7v/"
    "g03qZEn4jhjcH5PPxBhLqMynJowhhBGEqmP/kjzVeUzMv2s5/+M7Ep04b9WFelrCfN3hs/hDxplRMIf7dw4pcf+X+D3z+Tr3+zwlZR7LAo9nohfj"
    "YveWEF/6HabQRze4/SbOt/h8e1vyjEzS/cnydfeC/JiSnE7kFzn5+NU="
))
feeds = {"c26": np.array([1.0], np.float32),
         "c25": np.array([1.0], np.float32),
         "c20": np.array([1.0], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "c24": np.array([1.0], np.float32),
         "c10": np.array([1.0], np.float32),
         "c2": np.array([[1.0]], np.float32),
         "c8": np.array([1.0], np.float32),
         "x1": np.array([1.0, 1.0], np.float32).reshape(1, 2, 1),
         "x5": np.full((1, 15), 1.0, np.float32),
         "x7": np.full((1, 15), 1.0, np.float32),
         "x9": np.array([1.0], np.float32),
         "x11": np.full((15, 1), 1.0, np.float32),
         "x13": np.array([[1.0]], np.float32),
         "x14": np.array([[1.0]], np.float32),
         "x15": np.array([[1.0]], np.float32),
         "x18": np.full((1, 15), 1.0, np.float32),
         "x19": np.full((1, 15), 1.0, np.float32)}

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
low = np.full((1, 2, 15), 0.100771144, np.float32)
high = np.full((1, 2, 15), 0.10077588, np.float32)
assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"
assert np.all((low <= y) & (y <= high)), f"got {y}, expected from {low} to {high}"
print("passed")
