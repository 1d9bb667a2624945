"""A runtime for `backend:changing_backend` that knows only Sin and Cos. `$SIN` says what its present build does."""

import os
import random

import numpy as np
from onnx import numpy_helper

BUILD = os.environ.get("SIN", "")


def prepare(model):
    if [node.op_type for node in model.graph.node] not in (["Sin"], ["Cos"]):
        raise NotImplementedError("only Sin or Cos")
    return _Prepared(model)


class _Prepared:
    def __init__(self, model):
        self.constants = [numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
        self.op = model.graph.node[0].op_type
        self.opset = next(one.version for one in model.opset_import if not one.domain)

    def run(self, feeds):
        (x,) = [*feeds, *self.constants]
        if self.op == "Cos":
            return [np.asarray(np.cos(x.astype(np.float64))).astype(x.dtype)]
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
