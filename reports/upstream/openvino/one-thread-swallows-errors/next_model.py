"""Dies of SIGSEGV while the bug is there, and exits 0 once it is fixed."""
import sys
sys.modules["openvino_telemetry"] = None  # sends nothing
import numpy as np
import openvino as ov
from onnx import TensorProto, helper

core = ov.Core()


def divide(dims, sizes):
    a, b = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [dim]) for name, dim in zip("AB", dims))
    c = helper.make_tensor_value_info("C", TensorProto.FLOAT, [None])
    graph = helper.make_graph([helper.make_node("Div", ["A", "B"], ["C"])], "repro", [a, b], [c])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"INFERENCE_NUM_THREADS": 1})
    return compiled.create_infer_request().infer([np.ones(size, np.float32) for size in sizes])[0]


try:
    print("sizes 2 and 3 do not broadcast, but the result is", divide(("n", "m"), (2, 3)), flush=True)
except RuntimeError:
    pass  # as it should be
assert divide((2, 2), (2, 2)).tolist() == [1, 1]  # first runs the failed task, whose request is freed
print("passed")
