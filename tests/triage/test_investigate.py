import numpy as np
import pytest

from onnxfuzz.engines.engine import Engine
from onnxfuzz.triage import naming
from onnxfuzz.triage.reduce import Minimiser
from support.examples import div, example, lstm, lstm_tensors
from support.investigation import investigate
from support.paths import SUPPORT

MIN = np.iinfo(np.int32).min
HAS_THE_BUGS = ("1.32.0",)


@pytest.fixture
def flawed(monkeypatch):
    engines = []

    def start(flaws, **options):
        monkeypatch.setenv("FLAWS", flaws)
        monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
        engines.append(Engine("backend:flawed", **options))
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()


@pytest.fixture(scope="module")
def onnxruntime():
    with Engine("onnxruntime") as engine:
        if engine.version not in HAS_THE_BUGS:
            pytest.skip(f"these bugs are known to be in onnxruntime {HAS_THE_BUGS}")
        yield engine


def findings(engine, made):
    return [evidence.finding for evidence in investigate(engine, made.case, seconds=1e6)]


def test_ids_never_change():
    assert (
        naming.finding_id("onnxruntime", "SIGFPE", ["Div"], ["dtype int32", "Div MIN / -1"]) == "352856d5ec23"
    )


def test_a_buried_crash_shrinks_to_one_node_and_one_element(onnxruntime):
    rng = np.random.default_rng(0)
    a, b = rng.integers(1, 99, (2, 24, 40, 50), np.int64)
    a[17, 3, 29], b[17, 3, 29] = np.iinfo(np.int64).min, 1
    steps = ["Identity", "Transpose", "Transpose", "Identity"]
    nodes = [(op, (f"a{i}",), (f"a{i + 1}",)) for i, op in enumerate(steps)]
    nodes += [("Abs", ("b",), ("b1",)), ("Neg", ("b1",), ("b2",)), ("Div", ("a4", "b2"), ("q0",))]
    nodes += [
        (op, (f"q{i}", "b"), (f"q{i + 1}",)) for i, op in enumerate(["Max", "Min", "Sub", "Mul", "Add"])
    ]
    (evidence,) = investigate(onnxruntime, example(nodes, {"a0": a, "b": b}).case, seconds=1e6)
    assert evidence.finding.title == "Div int32/int64: SIGFPE on MIN / -1"
    assert evidence.finding.id == "352856d5ec23"
    assert [feed.tolist() for feed in evidence.case.feeds] == [[MIN], [-1]]
    assert len(evidence.original.graph.nodes) == 12


def test_an_optimiser_bug_names_its_optimiser_and_node(onnxruntime):
    nodes = [("Abs", ("x",), ("a",)), ("Div", ("one", "a"), ("r",)), ("Mul", ("r", "y"), ("p",))]
    tensors = {"x": np.int64([3, 4]), "y": np.int64([9, 80]), "one": np.int64(1)}
    (finding,) = findings(onnxruntime, example([*nodes, ("Neg", ("p",), ("z",))], tensors, ["one"]))
    assert (finding.optimiser, finding.ops, finding.node) == ("DivMulFusion", ("Div", "Mul"), "Mul (node 1)")
    assert finding.matters["optimiser off"] == "passes"


def test_an_error_that_follows_from_a_wrong_shape_is_that_wrong_shape(onnxruntime):
    fused = [("Div", ("one", "x"), ("r",)), ("Mul", ("r", "y"), ("p",))]
    tensors = {"x": np.float32(2), "y": np.float32(3), "one": np.float32([1])}
    (cause,) = findings(onnxruntime, example(fused, tensors, ["one"]))
    (effect,) = findings(onnxruntime, example([*fused, ("Flatten", ("p",), ("z",))], tensors, ["one"]))
    assert (effect.id, effect.symptom) == (cause.id, "wrong shape")


def test_a_stand_in_activation_does_not_wake_a_bug_of_its_own(onnxruntime):
    tensors = lstm_tensors()
    tensors["initial_c"][0, 0, 0] = 50
    (finding,) = findings(onnxruntime, lstm(tensors, activations=("Sigmoid", "Tanh", "ThresholdedRelu")))
    assert finding.title == "LSTM: wrong value with activations=ThresholdedRelu, default alpha or beta"


def test_a_size_that_only_adds_up_to_a_large_value_is_not_needed(onnxruntime):
    tensors = {k: np.full_like(x, 2) for k, x in lstm_tensors(steps=1, width=40).items() if k in "XWR"}
    (finding,) = findings(onnxruntime, lstm(tensors, activations=("Softplus", "Tanh", "Tanh")))
    assert finding.id == "125e93c66aef"


def test_one_cause_has_one_id_whatever_made_it_visible(flawed):
    engine = flawed("input_forget")
    by_state = lstm(lstm_tensors(1, steps=1, dtype=np.float64), input_forget=1)
    tensors = {k: x for k, x in lstm_tensors(2, directions=2).items() if k in "XWRB"}
    by_steps = lstm(tensors, input_forget=1, direction="bidirectional", clip=3.0)
    (first,), (second,) = findings(engine, by_state), findings(engine, by_steps)
    assert first.id == second.id
    assert first.title == "LSTM: wrong value with input_forget=1"
    assert "input_forget" in first.nearest_passing


def test_causes_in_one_case_are_told_apart(flawed):
    made = lstm(lstm_tensors(), input_forget=1, clip=0.25, direction="reverse")
    assert sorted(finding.title for finding in findings(flawed("input_forget clip pair"), made)) == [
        "LSTM: wrong value with clip",
        "LSTM: wrong value with direction=reverse, input P",
        "LSTM: wrong value with input_forget=1",
    ]


def test_a_failure_does_not_slide_into_another(flawed):
    (finding,) = findings(flawed("floor zero"), div([[-70, 8], [3, 1]], [6, 2], np.int64))
    assert (finding.kind, finding.symptom) == ("mismatch", "wrong value")
    assert "negative values" in finding.title


def test_a_flaw_of_integer_division_does_not_become_one_of_float_division(flawed):
    (finding,) = findings(flawed("float rough"), div([2**30 + 1], [1], np.uint32))
    assert "dtype int32" in finding.needs
    assert "float32" not in finding.dtypes


def test_leaked_state_is_reproduced_by_a_second_run(flawed):
    (finding,) = findings(flawed("leak"), div([6], [3], np.float32))
    assert "second run" in finding.needs


def test_a_hang_is_confirmed_and_minimised(flawed):
    (finding,) = findings(flawed("hang", timeout=0.7), div([6], [3], np.uint8))
    assert (finding.kind, finding.dtypes) == ("hang", ("uint8",))


def test_a_passing_case_has_no_finding(flawed):
    assert findings(flawed(""), div([6], [3], np.int32)) == []


def test_the_minimiser_needs_only_a_predicate():
    values = np.arange(1, 601, dtype=np.int64).reshape(6, 100)
    minimiser = Minimiser(div(values, 3, np.int64), lambda t: any((x == 417).any() for x in t.case.feeds))
    assert minimiser.run()
    assert [feed.tolist() for feed in minimiser.best.case.feeds] == [[417], [1]]


def test_a_small_value_is_not_rounded_to_zero():
    minimiser = Minimiser(div([1], [0.123], np.float32), lambda t: any((x < 0.5).any() for x in t.case.feeds))
    assert minimiser.run()
    assert minimiser.best.case.feeds[1].tolist() == [np.float32(0.1)]
