import numpy as np
import pytest

from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case import codec
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.feeds import more_feeds
from onnxfuzz.generate.mutate import LARGEST_RESULT, cross, fresh, mutant
from onnxfuzz.generate.tweaks import change_size
from onnxfuzz.generate.variants import variants
from onnxfuzz.kernels.bounds import tensors_in
from onnxfuzz.kernels.errors import extent
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage.needs import facts_of
from support.examples import div
from support.graph_sources import checker_error

pytestmark = pytest.mark.usefixtures("quiet_numpy")
SUPPORT = Support(threads=True, optimiser=True)


def lineage(target, count, **focus):
    source = source_for(target, SUPPORT, 1, **focus)
    cases = [fresh(source).case]
    while len(cases) < count:
        parent, other = source.rng.choices(cases, k=2)
        made = (fresh(source), mutant(source, parent), cross(source, parent, other))
        cases += [proposal.case for proposal in made]
    return source, cases


@pytest.mark.parametrize("target", ["div", "lstm", "rnn", "graph"])
def test_mutants_and_crosses_are_valid_and_declare_their_outputs_rightly(target):
    valid = refused = 0
    for case in lineage(target, 450)[1]:
        expected = evaluate(codec.decode(codec.encode(case)))
        if expected.invalid:
            continue
        valid += 1
        for port, bounds in zip(case.graph.outputs, expected.outputs or (), strict=False):
            assert port.dtype == bounds.dtype
            assert port.shape in (bounds.shape, (None,) * bounds.ndim, None)
        if expected.declined or expected.hazards:
            continue
        refused += bool(checker_error(case))
    assert valid > 400
    assert refused <= 0.01 * valid


@pytest.mark.parametrize("target", ["div", "lstm", "rnn", "graph"])
def test_one_pass_over_the_feeds_gives_each_its_own_bounds(target):
    source, cases = lineage(target, 240)
    alike = []
    for case in cases:
        group = more_feeds(source, case, 4, 1)
        if group.together is None:
            continue
        assert len({codec.encode(group.at(row)) for row in range(group.count)}) == group.count
        for row in range(group.count):
            for batched, alone in zip(group.together.outputs, evaluate(group.at(row)).outputs, strict=True):
                assert batched[row].shape == alone.shape
                # Both hold the real result. One feed's overflow may widen the others' bounds a little.
                ours = batched[row]
                assert not np.any((ours.lo > alone.hi) | (ours.hi < alone.lo))
                alike.append(np.allclose(ours.lo, alone.lo, 1e-3, 1e-5, equal_nan=True))
    assert len(alike) >= 10
    assert np.mean(alike) > 0.9


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        ("div", {"Div MIN / -1", "Div zero divisor", "NaN", "subnormal", "empty tensor", "rank 0"}),
        ("div", {"Div constant A", "Div constant B", "several threads", "dtype bfloat16", "dtype uint64"}),
        ("lstm", {"LSTM batch_size=0", "LSTM seq_length=0", "LSTM large hidden_size", "LSTM layout=1"}),
    ],
)
def test_the_rare_cases_are_reached(target, wanted):
    source, missing = source_for(target, SUPPORT, 2), set(wanted)
    for _ in range(3000):
        case = fresh(source).case
        group = more_feeds(source, case, 8, 1)
        missing -= facts_of(Example(case, group.together or evaluate(case))).all()
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize("shape", [(1,) * 6, (0, 0, 0, 30, 30), (0, 140, 140)])
def test_resizing_keeps_a_case_small_even_as_it_fills_an_empty_axis(shape):
    source, ones = source_for("div", SUPPORT, 0), np.ones(shape)
    for _ in range(300):
        editor = Editor.of(div(ones, ones, np.int32).case)
        change_size(source, editor)
        assert editor.tensors["a"].size <= 20_000


@pytest.mark.parametrize("target", ["div", "graph"])
def test_no_result_outgrows_the_limit_though_its_operands_are_small(target):
    source = source_for(target, SUPPORT, 0)
    parent = div(np.ones((500, 1, 1)), np.ones((1, 500, 1)), np.float32).case
    for _ in range(60):
        values = evaluate(mutant(source, parent).case).values.values()
        assert max(extent(x.shape) for x in values) <= LARGEST_RESULT


@pytest.mark.parametrize("target", ["div", "lstm", "rnn", "graph"])
def test_a_variant_is_a_valid_model_for_which_the_borrowed_bounds_hold(target):
    source, cases = lineage(target, 150)
    rearranged = 0
    for case in cases:
        group = more_feeds(source, case, 4, 2)
        if any(group.example(row).expected.outputs is None for row in range(group.count)):
            continue
        for variant in variants(source, group):
            rearranged += variant.case.graph.inputs != case.graph.inputs
            for row in range(variant.count):
                one, borrowed = variant.example(row)
                own = evaluate(codec.decode(codec.encode(one))).outputs
                for port, ours, theirs in zip(one.graph.outputs, own, borrowed.outputs, strict=True):
                    assert port.shape in (ours.shape, (None,) * ours.ndim)
                    for a, b in zip(tensors_in(ours), tensors_in(theirs), strict=True):
                        np.testing.assert_array_equal((a.lo, a.hi), (b.lo, b.hi))
    assert rearranged >= 10


def test_focus():
    for case in lineage("graph", 90, ops=["Mod"], dtypes=["int16"])[1]:
        assert "Mod" in case.graph.ops
        assert any(x.dtype == np.int16 for x in case.tensors().values())
