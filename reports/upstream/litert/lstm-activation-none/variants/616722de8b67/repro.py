"""Fails while the bug is there, and exits 0 once it is fixed."""
# TfliteBidirectionalLSTM: wrong value with activation=NONE (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNq9lztOw0AQhicPCEnIg8RAkChSUFAYyeu8JVoQBSUFUhQhCKEKDwlHWIiCgpKSgoIDcAAOkIIDcAAKSgoKSjr4N96gjWUnEsI71hfHs2P/M+ON"
    "sy4S0c7mdomEpalAUcqSRjM0i+MsiIAVcAf64IO87RicnpzYR73LyyIrNptN1tDXmI69obOW3qzis4W9abjchuNmI25zGG263DwaX1ot6IXAspRD"
    "FJtsWVeO7vhZbM4ZM7/xZYF3vIZ43pvsbzwfv0kSvYHP5KjeErgC77zPuFgf6GGiexBFY8/AK9hCEk+gOEV0C77A4TTRC1iPET0CDSlegw+wGyd6"
    "BkaC6CExPr9VKZ918reQwM/4PGib9RFf8Hq1f9MLT9B09Mpq9VhDbT9ZRbGeun7y8fZoO4PXqynWKyvWK/2fXkTSC/no2UxtfXZFsV6dlP7+bFZV"
    "+jyzWV2tnmko1jMV65XUzhez6lo/FSQ9zVMv9Mf6MuDoYu+0Z531rL1za9/qBKqXcvTanW5XqAVf34Hi+g5c9QX5vObjVqms7P/B0av4np+X5nlY"
    "xPO1PZbShGU0xcQqH8tm4kvm5CBfp29pcb94vnMg59P/RVAY8z6Rlu6vJr1/8PenT7DBNX1uoCHy+obFRa5JcRwTuU6LY9mmRJ0p11ha9CAj/MPa"
    "wh7XyEk9H/rygxlKNA8WPM7xskn98uuP+zk1tB/BNtXz"
))
feeds = {"c28": np.array([1.0], np.float32),
         "c27": np.array([1.0], np.float32),
         "c24": np.array([[1.0]], np.float32),
         "c19": np.array([[1.0]], np.float32),
         "c15": np.array([1.0], np.float32),
         "c14": np.array([1.0], np.float32),
         "c9": np.array([[1.0]], np.float32),
         "c7": np.array([[1.0]], np.float32),
         "c4": np.array([[1.0]], np.float32),
         "c3": np.array([[1.0]], np.float32),
         "x1": np.array([1.0], np.float32).reshape(1, 1, 1),
         "x5": np.array([[1.0]], np.float32),
         "x8": np.array([[1.0]], np.float32),
         "x16": np.array([1.0], np.float32),
         "x18": np.array([[1.0]], np.float32),
         "x20": np.array([[1.0]], np.float32),
         "x22": np.array([[1.0]], np.float32),
         "x23": np.array([[1.0]], np.float32),
         "x26": np.array([1.0], np.float32)}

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
