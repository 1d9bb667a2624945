"""An ONNX backend that doubles its results if it has a MatMul and meets what MATMUL_BUG names.

"always" needs nothing more, "varied" a tensor of over 200 distinct values, and a number that very value.
"error" raises an error that quotes the model's names, and "name" does so only if it has a marked name.
"""

import os

import numpy as np
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator


class Model:
    def __init__(self, model):
        self.graph, self.evaluator = model.graph, ReferenceEvaluator(model)
        if not {node.op_type for node in self.graph.node} <= {"MatMul", "Relu", "Identity", "Neg"}:
            raise NotImplementedError("only MatMul and Relu")

    def run(self, inputs):
        results = self.evaluator.run(None, {p.name: x for p, x in zip(self.graph.input, inputs, strict=True)})
        bug = os.environ.get("MATMUL_BUG", "")
        if not bug or all(node.op_type != "MatMul" for node in self.graph.node):
            return results
        names = " ".join(name for node in self.graph.node for name in (node.name, *node.input))
        if bug == "error" or (bug == "name" and "zqsecret" in names):
            raise RuntimeError(f"no buffer for '{names}'")
        tensors = [*inputs, *map(numpy_helper.to_array, self.graph.initializer)]
        if bug == "varied":
            fails = any(np.unique(x).size > 200 for x in tensors)
        else:
            fails = bug == "always" or (bug != "name" and any((x == np.float32(bug)).any() for x in tensors))
        return [y * 2 for y in results] if fails else results


def prepare(model):
    return Model(model)
