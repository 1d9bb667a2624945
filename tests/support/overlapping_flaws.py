"""An ONNX backend on onnx.reference, with pairs of flaws in one operator. FLAWS names those that are on."""

import ctypes
import os

import onnx
from onnx.reference import ReferenceEvaluator

FLAWS = set(os.environ.get("FLAWS", "").split())


class Model:
    def __init__(self, given):
        model = onnx.load_from_string(given.SerializeToString())
        self.scaled, self.nested, self.runs = False, set(), 0
        self.transposed = any(one.name == "transA" and one.i for n in model.graph.node for one in n.attribute)
        self.spoil(model.graph, nested=False)
        self.names = [port.name for port in model.graph.input]
        self.evaluator = ReferenceEvaluator(model)

    def spoil(self, graph, nested):
        for node in graph.node:
            self.nested |= {node.op_type} if nested else set()
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self.spoil(attribute.g, nested=True)
                elif (node.op_type, attribute.name) == ("Gemm", "alpha") and attribute.f != 1:
                    self.scaled = True
                    attribute.f = 1 if "alpha" in FLAWS else attribute.f
                elif (node.op_type, attribute.name) == ("Gemm", "beta") and "beta" in FLAWS:
                    attribute.f = 1
                elif (node.op_type, attribute.name) == ("Gemm", "transA") and "transA" in FLAWS:
                    attribute.i = 0
                elif (node.op_type, attribute.name) == ("ReduceSum", "keepdims") and "keepdims" in FLAWS:
                    attribute.i = 1

    def run(self, inputs):
        if "alpha-wild" in FLAWS and self.scaled and any(x.size > 16 for x in inputs):
            ctypes.memset(0x7E0000001230, 1, 8)
        if "alpha-null" in FLAWS and self.scaled:
            ctypes.string_at(8, 1)
        if any(f"nested-{op}" in FLAWS for op in self.nested):
            raise RuntimeError("no scratch buffer")
        outputs = self.evaluator.run(None, dict(zip(self.names, inputs, strict=True)))
        self.runs += 1
        stale = "alpha-stale" in FLAWS and self.scaled and self.runs > 1
        large = "large" in FLAWS and any(x.size > 16 for x in inputs)
        small = "alpha-small" in FLAWS and self.scaled and all(x.size <= 16 for x in inputs)
        transposed = "alpha-transposed" in FLAWS and self.scaled and self.transposed
        return [2 * y for y in outputs] if stale or large or small or transposed else outputs


def prepare(model, device="CPU", **_):
    return Model(model)
