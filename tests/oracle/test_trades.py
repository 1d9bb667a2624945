"""A trade explains a deviation, and passes only within 1% of the tensor's mean magnitude."""

import numpy as np
import pytest

from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.outcomes import judge
from support.examples import example
from support.traded import TRADED, float_weights, needs_the_trades, saturating

f32 = np.float32


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as engine:
        yield engine


def judged(engine, case, output):
    return judge(case, evaluate(case), Returned([output]), engine=engine)


@pytest.mark.parametrize(("share", "kind"), [(0.991, "ok"), (0.989, "mismatch")])
def test_a_trade_passes_only_within_one_percent(engine, share, kind):
    case = saturating().case
    output = evaluate(case).outputs[0].pick()
    output[0, 0] *= share
    verdict = judged(engine, case, output)
    assert verdict.kind == kind
    if kind == "ok":
        assert verdict.readings == {"lossy-saturated-pairs"} and verdict.judged == 1
    else:
        assert verdict.trade == "lossy-saturated-pairs"
        assert "1.1%" in verdict.detail and "session.x64quantprecision=1" in verdict.detail


def test_a_small_error_that_no_trade_explains_is_a_mismatch(engine):
    case = saturating().case
    verdict = judged(engine, case, evaluate(case).outputs[0].pick() + 1)
    assert (verdict.kind, verdict.trade) == ("mismatch", "")


def test_a_trade_that_the_options_turn_off_passes_at_no_size(engine):
    case = saturating(lossy=False).case
    verdict = judged(engine, case, evaluate(case).outputs[0].pick() - 1)
    assert (verdict.kind, verdict.trade) == ("mismatch", "lossy-saturated-pairs")


@pytest.mark.parametrize(("result", "trade"), [(-9.32, "lossy-int8-blocks"), (-11, "")])
def test_the_engines_own_trade_is_named_before_16_bit_sums(engine, result, trade):
    """The product is -9, and -9.32 once the input is rounded to int8."""
    tensors = {"x": np.float16([-2, 3, -4]), "b": np.uint8([[15], [11], [3]]), "s": np.array(1, np.float16)}
    nodes = [("DequantizeLinear", ("b", "s"), ("w",)), ("MatMul", ("x", "w"), ("y",))]
    case = example(nodes, tensors, "bs", opset=21, lossy=True).case
    verdict = judged(engine, case, np.float16([result]))
    assert (verdict.kind, verdict.trade) == ("mismatch", trade)


def test_another_engine_has_none_of_onnxruntimes_trades():
    case = saturating().case
    with Engine("reference") as other:
        verdict = judged(other, case, evaluate(case).outputs[0].pick() - 1)
    assert (verdict.kind, verdict.trade) == ("mismatch", "")


@pytest.mark.parametrize(
    ("settings", "passes"), [((), False), (("session.enable_quant_qdq_cleanup=1",), True)]
)
def test_a_trade_that_an_option_asks_for_passes_at_any_size(engine, settings, passes):
    nodes = [("QuantizeLinear", ("x", "s"), ("a",)), ("DequantizeLinear", ("a", "s"), ("y",))]
    case = example(nodes, {"x": f32([1.4]), "s": f32(1)}, lossy=True, settings=settings).case
    assert judged(engine, case, f32([1.4])).is_finding != passes


@needs_the_trades
@pytest.mark.parametrize("name", TRADED)
def test_onnxruntime_loses_too_much_by_default_and_nothing_when_told_not_to(engine, name):
    make, option = TRADED[name]
    verdict = examine(engine, make().case)
    assert (verdict.kind, verdict.trade) == ("mismatch", name) and option in verdict.detail
    assert examine(engine, make(lossy=False).case).kind == "ok"


@needs_the_trades
def test_a_region_without_its_quantiser_is_judged_by_the_whole_model(engine):
    """ConvTranspose has no fused kernel, so its result is shown and ends a region."""
    assert examine(engine, float_weights("ConvTranspose").case).trade == "lossy-quantised-weights"


@pytest.mark.parametrize(("output", "trade"), [(np.inf, "lossy-float16-sums"), (5, "")])
def test_a_trade_whose_bounds_allow_anything_is_blamed_only_for_an_overflow(engine, output, trade):
    case = example([("ReduceSum", ("x",), ("y",), {})], {"x": np.float16([60000, 60000, -60000])}).case
    verdict = judged(engine, case, np.float16([output]))
    assert (verdict.kind, verdict.trade) == ("mismatch", trade)
