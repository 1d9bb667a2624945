"""A runtime for `backend:changing_backend` that knows only Sin, and Div of floats. `$SIN` chooses a build."""

import os
import random

import numpy as np
from onnx import numpy_helper

BUILD = os.environ.get("SIN", "")


def prepare(model):
    if [node.op_type for node in model.graph.node] not in (["Sin"], ["Div"]):
        raise NotImplementedError("only Sin or Div")
    return _Prepared(model)


class _Prepared:
    def __init__(self, model):
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.node, self.fed = model.graph.node[0], [port.name for port in model.graph.input]
        self.opset = next(one.version for one in model.opset_import if not one.domain)

    def run(self, feeds):
        values = self.constants | dict(zip(self.fed, feeds, strict=True))
        x, *divisor = (values[name] for name in self.node.input)
        if divisor:
            with np.errstate(all="ignore"):
                return [np.asarray(x / divisor[0])]
        if BUILD == "error":
            raise RuntimeError("no scratch buffer")
        # The count outlives the process, so that a flaky build fails alike in every run of a test.
        with open(f"runs of {BUILD}", "ab") as tally:
            runs = tally.tell()
            tally.write(b".")
        wrong = {
            "wrong": True,
            "new opsets": self.opset >= 22,
            "flaky": random.Random(runs).random() < 0.8,
            "all but the first run": runs > 0,
        }
        right = np.sin(x.astype(np.float64))
        return [np.asarray(right + 2 if wrong.get(BUILD) else right).astype(x.dtype)]
