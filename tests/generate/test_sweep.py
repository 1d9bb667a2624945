"""The sweep's cases are what their labels say, are the same in every run, and come breadth first."""

from itertools import islice

import numpy as np
import pytest

from onnxfuzz.case import codec
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.sweep import EVERYTHING, Sweep, operators, strands
from onnxfuzz.generate.sweep_builder import LARGE, Variation
from onnxfuzz.ops.registry import OPS

NEWEST = Support(opsets=EVERYTHING.opsets[-1:])


def test_each_version_of_an_operator_is_swept_on_the_dtypes_that_it_allows():
    found = strands("Div", range(7, 22))
    assert [one.opset for one in found if one.dtype == "float32"] == [14, 13, 7]
    assert [one.opset for one in found if one.dtype == "int8"] == [14]


def test_a_dtype_that_only_a_later_opset_allows_still_has_a_cell():
    sweep = Sweep(Support(opsets=range(13, 14)), ["Div"])
    assert [(one.opset, sweep.claims(one)) for one in sweep.cells["Div", "int8"]] == [(14, False)]
    assert [(one.opset, sweep.claims(one)) for one in sweep.cells["Div", "int32"]] == [(13, True)]


@pytest.mark.parametrize("op", ["Div", "Conv", "Softmax", "Concat"])
def test_each_variation_has_the_operands_that_it_names(op):
    cases = {one.variation: one.example.case for one in Sweep(NEWEST, [op], ["float32"])}
    assert set(cases) >= set(Variation) - {Variation.ATTRIBUTES}
    values = {key: np.concatenate([x.ravel() for x in case.feeds]) for key, case in cases.items()}
    assert np.abs(values[Variation.ORDINARY]).max() < 10
    assert np.isnan(values[Variation.NOT_FINITE]).any()
    assert {np.inf, -np.inf} <= set(values[Variation.NOT_FINITE])
    assert np.abs(values[Variation.EXTREME]).max() == np.finfo(np.float32).max
    assert np.isfinite(values[Variation.EXTREME_AND_ZERO]).all()
    assert min(x.size for x in cases[Variation.EMPTY].tensors().values()) == 0
    large = cases[Variation.LARGE]
    assert max(np.prod(x.shape) for x in (*large.tensors().values(), *large.graph.outputs)) > LARGE


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_each_value_of_an_attribute_has_a_case(dtype):
    def values(op, name):
        return {one.example.case.graph.nodes[-1].attrs.get(name) for one in Sweep(NEWEST, [op], [dtype])}

    assert values("Pad", "mode") == {None, "constant", "reflect", "edge", "wrap"}
    assert values("ScatterND", "reduction") >= {None, "add", "mul", "max", "min"}


def test_every_cell_has_a_case_before_any_has_a_second():
    sweep = Sweep(Support(), ["Abs", "Gemm", "Pad"])
    first = [(one.op, one.dtype) for one in islice(sweep, len(sweep.cells))]
    assert sorted(first) == sorted(sweep.cells)
    assert first[:3] == [("Abs", "float32"), ("Gemm", "float32"), ("Pad", "float32")]


def test_a_case_does_not_depend_on_what_else_is_swept():
    def encoded(ops, dtypes):
        cases = (one for one in Sweep(NEWEST, ops, dtypes) if (one.op, one.dtype) == ("Gemm", "float16"))
        return [codec.encode(one.example.case) for one in cases]

    alone = encoded(["Gemm"], ["float16"])
    assert len(alone) > len(Variation)
    assert alone == encoded(["Add", "Gemm"], ["float32", "float16"])


def test_nearly_every_cell_has_a_valid_ordinary_case():
    sweep = Sweep(NEWEST, [key for key, op in OPS.items() if op.domain != "tflite"])
    firsts = {cell: next(sweep.cases(found[0]), None) for cell, found in sweep.cells.items()}
    missing = [cell for cell, one in firsts.items() if not one or one.variation is not Variation.ORDINARY]
    assert len(missing) < len(firsts) / 100, missing
    assert [cell for cell, one in firsts.items() if one and one.example.expected.invalid] == []


def test_a_vendors_operator_is_swept_only_on_an_engine_that_claims_it():
    vendors = "com.microsoft.FusedMatMul"
    assert vendors not in operators(Support())
    assert {vendors, "Add"} <= set(operators(Support({vendors: frozenset({"float32"})})))
