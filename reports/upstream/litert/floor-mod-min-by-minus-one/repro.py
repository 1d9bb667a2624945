"""Fails while the bug is there, and exits 0 once it is fixed."""
# Mod int32/int64: SIGFPE on MIN / -1 (litert 2.4.1)
import base64, os, zlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model = zlib.decompress(base64.b64decode(  # model.tflite
    "eNpTYGBgCHHzMWaAAj4GCQYWBgEGEQYOBh4gXwCImYFYBYhdgLgAiOcwYAdCQJyfl1eRVlpVpWCoEB0dqxMdG4uqhhGIZZD4LECIDAQY8KvnAUKI"
    "Dg64+ngoxq5eBKge5BcBuHqQfAtQ4QIg3sCIah8zVL4DiL/g0K8BxExQ9TYMuAEjFOOTd0QTo7V9TnS2zxmPPBOSOlz6mQikB0h6hbhfBCn9gNKr"
    "AxB7AHEMFe0nlF4BPjkTlw=="
))
feeds = {"A": np.array([-2147483648], np.int32), "B": np.array([-1], np.int32)}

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
