"""Each of onnxruntime's trades explains a result only where it is on, and only as far as it can go."""

import numpy as np
import pytest

from onnxfuzz.case.model import Options
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.ort_trades.declared import trades_in
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.trades import Consent
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.outcomes import judge
from support.examples import example

f32, u8, i8 = np.float32, np.uint8, np.int8
Q, DQ = "QuantizeLinear", "DequantizeLinear"
LARGE, NEGATIVE = u8([[250, 240, 3, 1]]), i8([[-120], [-110], [5], [7]])
EXACT, SATURATED = -56378, -32768 + 22
REQUANTISE = (Q, ("y", "s"), ("q",))
ROW = f32([[1.27, 0.014, -0.336, 0.5]])

# The reading, the graph, its tensors, the exact result, the rewritten one, and one that is neither.
REWRITES = {
    "MatMulInteger": (
        "lossy-saturated-pairs",
        [("MatMulInteger", ("a", "b"), ("y",))],
        {"a": LARGE, "b": NEGATIVE},
        (EXACT, SATURATED, SATURATED + 1),
    ),
    "a product that cannot saturate": (
        "lossy-saturated-pairs",
        [("MatMulInteger", ("a", "b"), ("y",))],
        {"a": LARGE, "b": NEGATIVE // 2},
        (-28191, -28191, -28190),
    ),
    "ConvInteger": (
        "lossy-saturated-pairs",
        [("ConvInteger", ("a", "b"), ("y",))],
        {"a": LARGE.reshape(1, 2, 2), "b": NEGATIVE.reshape(1, 2, 2)},
        (EXACT, SATURATED, EXACT - 1),
    ),
    "MatMul between dequantisers": (
        "lossy-saturated-pairs",
        [
            (DQ, ("a", "s"), ("x",)),
            (DQ, ("b", "s"), ("v",)),
            ("Transpose", ("v",), ("w",)),
            ("MatMul", ("x", "w"), ("y",)),
        ],
        {"a": LARGE, "b": NEGATIVE.T, "s": f32(0.5)},
        (EXACT / 4, SATURATED / 4, SATURATED / 4 + 1),
    ),
    "two round trips": (
        "lossy-merged-round-trips",
        [
            (Q, ("x", "s"), ("a",)),
            (DQ, ("a", "s"), ("b",)),
            (Q, ("b", "t"), ("c",)),
            (DQ, ("c", "t"), ("y",)),
        ],
        {"x": f32([1.4]), "s": f32(1), "t": f32(0.125)},
        (1, 1.375, 1.5),
    ),
    "float weights": (
        "lossy-quantised-weights",
        [(DQ, ("a", "s"), ("x",)), ("Gemm", ("x", "w"), ("y",)), REQUANTISE],
        {"a": u8([[0, 10]]), "s": f32(1), "w": f32([[2.55], [1.004]])},
        (10.04, 10, 9.99),
    ),
    "float weights of a MatMul on int32 data": (
        "lossy-quantised-weights",
        [(DQ, ("a", "s"), ("x",)), ("MatMul", ("x", "w"), ("y",)), REQUANTISE],
        {"a": np.int32([[0, 10]]), "s": f32(1), "w": f32([[2.55], [1.004]])},
        (10.04, 10, 9.99),
    ),
    "a float bias": (
        "lossy-quantised-weights",
        [(DQ, ("a", "s"), ("x",)), (DQ, ("b", "s"), ("w",)), ("Gemm", ("x", "w", "c"), ("y",)), REQUANTISE],
        {"a": u8([[2]]), "b": u8([[4]]), "s": f32(0.5), "c": f32([0.1])},
        (2.1, 2, 2.25),
    ),
    "floats times quantised weights": (
        "lossy-int8-blocks",
        [(DQ, ("b", "s"), ("w",)), ("MatMul", ("x", "w"), ("y",))],
        {"x": ROW, "b": i8([[0], [1], [1], [0]]), "s": f32(1)},
        (-0.322, -0.33, -0.331),
    ),
    "Gelu": ("lossy-tanh-gelu", [("Gelu", ("x",), ("y",))], {"x": f32([2])}, (1.9544997, 1.9545977, 1.9547)),
    "two casts": (
        "lossy-skipped-cast",
        [
            ("Cast", ("x",), ("a",), {"to": 6}),
            ("Identity", ("a",), ("b",)),
            ("Cast", ("b",), ("y",), {"to": 1}),
        ],
        {"x": f32([1.5])},
        (1, 1.5, 2),
    ),
    "one round trip": (
        "lossy-skipped-round-trip",
        [(Q, ("x", "s"), ("a",)), (DQ, ("a", "s"), ("y",))],
        {"x": f32([1.4]), "s": f32(1)},
        (1, 1.4, 1.5),
    ),
}


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as engine:
        yield engine


@pytest.mark.parametrize("name", REWRITES)
def test_a_reading_adds_the_rewritten_result_and_no_more(name):
    alternative, nodes, tensors, (exact, rewritten, neither) = REWRITES[name]
    case = example(nodes, tensors, opset=21).case
    amendments = trades_in(case).amendments
    with reading(frozenset(), amendments) as forks:
        usual = evaluate(case).values["y"]
    with reading(frozenset({alternative}), amendments):
        wider = evaluate(case).values["y"]
    assert alternative in forks
    values = [np.array(value, usual.dtype) for value in (exact, rewritten, neither)]
    assert [usual.contains(value).item() for value in values] == [True, rewritten == exact, False]
    assert [wider.contains(value).item() for value in values] == [True, True, False]


@pytest.mark.parametrize("name", REWRITES)
def test_the_kernels_know_no_trade_of_onnxruntime(name):
    alternative, nodes, tensors, _ = REWRITES[name]
    with reading(frozenset()) as forks:
        evaluate(example(nodes, tensors, opset=21).case)
    assert alternative not in forks


def test_the_options_decide_which_trades_are_possible():
    case = example([("Abs", ("x",), ("y",))], {"x": ROW}).case

    def consents(**options):
        return {
            one.name: one.consent for one in trades_in(case._replace(options=Options(**options))).possible
        }

    assert consents() == {"lossy-saturated-pairs": Consent.REFUSED}
    assert list(consents(lossy=True).values()) == [Consent.DEFAULT] * 4
    assert (
        consents(settings=("optimization.enable_gelu_approximation=1",))["lossy-tanh-gelu"] is Consent.ASKED
    )


def test_weights_may_be_rounded_only_before_a_quantiser(engine):
    """Release 1.21 rounded them without one, which upstream fixed as a bug."""
    _, nodes, tensors, (_, rounded, _) = REWRITES["float weights"]
    for kept, kind in ((nodes, "ok"), (nodes[:-1], "mismatch")):
        case = example(kept, tensors, outputs=[node[2][0] for node in kept[1:]], lossy=True).case
        outputs = [f32([[rounded]]), u8([[10]])][: len(kept) - 1]
        verdict = judge(case, evaluate(case), Returned(outputs), engine=engine)
        assert (verdict.kind, verdict.trade) == (kind, "")


def test_a_bias_that_is_quantised_already_is_not_rounded_again(engine):
    nodes = [(DQ, ("a", "s"), ("x",)), (DQ, ("b", "s"), ("w",)), (DQ, ("c", "t"), ("bias",))]
    nodes += [("Gemm", ("x", "w", "bias"), ("y",)), REQUANTISE]
    tensors = {"a": u8([[2]]), "b": u8([[4]]), "c": np.int32([2**31 - 1]), "s": f32(1), "t": f32(1)}
    case = example(nodes, tensors, lossy=True).case
    verdict = judge(case, evaluate(case), Returned([u8([[0]])]), engine=engine)
    assert (verdict.kind, verdict.trade) == ("mismatch", "")


def test_a_rewrite_that_changes_nothing_alone_still_combines_with_another(engine):
    """Both channels end at a limit of uint8 until the weights are quantised and their products saturate."""
    nodes = [(DQ, ("a", "s"), ("x",)), ("Conv", ("x", "w"), ("c",)), (Q, ("c", "s"), ("y",))]
    tensors = {"a": u8([[[255, 255]]]), "s": f32(1), "w": f32([[[-0.1, -0.03]], [[1, 1]]])}
    case = example(nodes, tensors).case._replace(options=Options(lossy=True))
    both, neither = (
        judge(case, evaluate(case), Returned([u8([[[level], [255]]])]), engine=engine) for level in (90, 200)
    )
    assert "lossy-quantised-weights" in both.detail and "lossy-saturated-pairs" in both.detail
    assert (neither.kind, neither.trade) == ("mismatch", "")
