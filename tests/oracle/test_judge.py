import json

import numpy as np
import pytest

from onnxfuzz import kernels
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case.model import Port
from onnxfuzz.case.reading import read_cases
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Refused, Returned, TimedOut
from onnxfuzz.engines.profile import ErrorPattern, Profile
from onnxfuzz.generate.mutate import fresh
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.outcomes import judge
from support.examples import div, example, lstm, lstm_tensors
from support.paths import REGRESSIONS

DEFINED, BY_ZERO = div([7, -7], [2, 2], np.int32), div([7, 7], [2, 0], np.int32)
INVALID = div([1, 2, 3], [1, 2], np.int32)
REFUSED = Refused("run", "never heard of", False)


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as engine:
        yield engine


@pytest.mark.parametrize(
    ("case", "outcome", "kind", "symptom"),
    [
        (DEFINED, Returned([np.int32([3, -3])]), "ok", ""),
        (DEFINED, Returned([np.int32([3, -4])]), "mismatch", "wrong value"),
        (DEFINED, Returned([np.int64([3, -3])]), "mismatch", "wrong dtype"),
        (DEFINED, Returned([np.int32([[3, -3]])]), "mismatch", "wrong shape"),
        (DEFINED, Returned([np.uint32([3, 0xA5A5A5A5]).view(np.int32)]), "mismatch", "unwritten output"),
        (DEFINED, Returned([np.int32([3, -3])], (1,)), "mismatch", "input overwritten"),
        (DEFINED, REFUSED, "error", "error"),
        (DEFINED, Refused("load", "no such kernel", True), "unsupported", ""),
        (DEFINED, TimedOut("run", 5), "hang", "hang"),
        (BY_ZERO, Returned([np.int32([3, 12345])]), "ok", ""),
        (BY_ZERO, Returned([np.int32([4, 0])]), "mismatch", "wrong value"),
        (BY_ZERO, REFUSED, "rejected", ""),
        (BY_ZERO, Died(Crash("SIGFPE", "run", division="zero-divisor")), "div-signal", "SIGFPE"),
        (div([7], [0], np.int32), Returned([np.int32([0])]), "unchecked", ""),
        (INVALID, REFUSED, "rejected", ""),
        (INVALID, Returned([np.int32([1])]), "unchecked", ""),
        (
            DEFINED,
            Died(Crash("SIGSEGV", "run", reason="null pointer", stderr="Sanitizer")),
            "crash",
            "SIGSEGV",
        ),
        (INVALID, Died(Crash("SIGABRT", "load")), "crash", "SIGABRT"),
    ],
)
def test_verdicts(case, outcome, kind, symptom):
    verdict = judge(*case, outcome)
    assert (verdict.kind, verdict.symptom) == (kind, symptom)


def test_the_worst_element_is_named():
    worst = judge(*div([1, 1, 1], [2, 4, 8], np.float32), Returned([np.float32([0.51, 9, 0.125])])).worst
    assert (worst.index, worst.actual, worst.wrong) == ((1,), "9", 2)


def test_each_reading_is_accepted_but_not_an_ignored_attribute():
    tensors = {name: x for name, x in lstm_tensors().items() if name != "P"}
    coupled = lstm(tensors, input_forget=1)
    # With the forget gate's weights, negated, in the input gate's place, i = 1 - f.
    mirrored = {name: x.copy() for name, x in tensors.items()}
    for name, start in (("W", 0), ("R", 0), ("B", 0), ("B", 16)):
        mirrored[name][0, start : start + 4] = -tensors[name][0, start + 8 : start + 12]
    verdict = judge(*coupled, Returned(list(kernels.lstm(**mirrored))))
    assert (verdict.kind, verdict.detail) == ("ok", "under the reading coupled-from-forget")
    assert judge(*coupled, Returned(list(kernels.lstm(**tensors)))).kind == "mismatch"


def test_an_omitted_state_need_not_be_multiplied_by_a_nan():
    tensors = {name: x for name, x in lstm_tensors(steps=1).items() if name in "XWR"}
    outcome = Returned(list(kernels.lstm(**tensors)))
    tensors["R"][0, 0, 0] = np.nan
    assert not judge(*lstm(tensors), outcome).is_finding
    assert judge(*lstm({**tensors, "initial_h": np.zeros((1, 2, 4), np.float32)}), outcome).kind == "mismatch"


def test_omitted_peepholes_may_be_multiplied_by_an_infinite_cell():
    tensors = lstm_tensors(steps=1)
    tensors["initial_c"][:], tensors["P"][:] = np.inf, 0
    outcome = Returned(list(kernels.lstm(**tensors)))
    del tensors["P"]
    assert judge(*lstm(tensors), outcome).detail == "under the reading absent-peepholes-zero"


def test_regrouping_may_move_an_overflow_but_changes_no_ordinary_value():
    tensors = {"x": np.float32([1e-30, 2]), "a": np.float32([1e30, 3]), "b": np.float32([1e30, 4])}
    chain = example([("Mul", ("x", "a"), ("t",)), ("Mul", ("t", "b"), ("y",))], tensors)
    assert judge(*chain, Returned([np.float32([np.inf, 24])])).readings == {"regrouped"}
    assert judge(*chain, Returned([np.float32([np.inf, 25])])).kind == "mismatch"


@pytest.mark.usefixtures("quiet_numpy")
def test_a_relative_error_of_1e_4_shows_in_nine_of_ten_well_scaled_lstm_cases(engine):
    source, flagged, kinds = source_for("lstm", engine.support, 0, dtypes=["float32"]), [], []
    while len(flagged) < 300:
        case = fresh(source).case
        expected = evaluate(case)
        if expected.outputs is None or not all(x.size for x in case.tensors().values()):
            continue
        outcome = engine.run(case)
        kinds.append(judge(case, expected, outcome).kind)
        well_scaled = all(np.abs(x).max() < 10 for x in case.tensors().values())
        if kinds[-1] == "ok" and well_scaled and any(y.any() for y in outcome.outputs):
            wrong = Returned([y * np.float32(1 + 1e-4) for y in outcome.outputs])
            flagged.append(judge(case, expected, wrong).kind == "mismatch")
    assert np.mean(flagged) >= 0.9
    assert kinds.count("unchecked") < 0.1 * len(kinds)


@pytest.mark.parametrize("folder", sorted(REGRESSIONS.glob("*/")), ids=lambda path: path.name)
def test_regressions_get_their_recorded_verdicts_without_expected_outputs(engine, folder):
    observed = json.loads((folder / "expect.json").read_text())["observed"]
    verdict = examine(engine, read_cases(folder)[0].case)
    recorded = observed.get(f"onnxruntime=={engine.version}")
    words = {"crash": f"died {verdict.symptom}", "div-signal": f"died {verdict.symptom}"}
    actual = words.get(verdict.kind, verdict.kind) if verdict.is_finding else "clean"
    assert actual in ({recorded} if recorded else {"clean", *observed.values()})


def test_an_operator_that_we_lack_is_judged_by_the_given_outputs(engine, monkeypatch):
    monkeypatch.delitem(OPS, "Atanh")
    case = example([("Atanh", ("x",), ("y",))], {"x": np.float32([0.1, 0.5])}).case
    case.graph.outputs = (Port("y", np.dtype(np.float32), (2,)),)
    assert examine(engine, case).kind == "unchecked"
    assert examine(engine, case, [np.arctanh(case.feeds[0])]).kind == "ok"
    assert examine(engine, case, [case.feeds[0]]).kind == "mismatch"


def test_a_declared_limit_stays_one_where_the_unoptimised_graph_drops_the_node(engine, monkeypatch):
    monkeypatch.setattr(
        engine, "profile", Profile(error=(ErrorPattern("Attribute saturate is only used", "Cast"),))
    )
    nodes = [("Cast", ("c",), ("t",), {"to": 10, "saturate": 0}), ("Neg", ("t",), ("y",))]
    case = example(nodes, {"c": np.float32([1])}, ["c"], opset=19).case
    assert examine(engine, case).kind in ("unsupported", "ok")
