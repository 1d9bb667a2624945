"""Which failures under the emulator need Arm, and which are x86's bugs again."""

import platform
from dataclasses import replace

import numpy as np
import pytest

from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.ort_trades.declared import SATURATION, trades_in
from onnxfuzz.oracle.judge import examine
from onnxfuzz.report import describe
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.cause import ARM
from onnxfuzz.triage.derive import cause_of
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.index import Index, Known, belongs
from onnxfuzz.triage.probe import Confirmed, Probe
from onnxfuzz.triage.shrinking import Shrinking
from support.examples import example, lstm, lstm_tensors
from support.findings import finding

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 machines emulate Arm"),
    pytest.mark.usefixtures("quiet_numpy"),
]
HAS_THE_BUGS = ("1.32.0",)
RECORDS = {record.name: record for record in records("onnxruntime")}


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as engine:
        if engine.version not in HAS_THE_BUGS:
            pytest.skip(f"these bugs are known to be in onnxruntime {HAS_THE_BUGS}")
        engine.require_cpu("neon")
        yield engine


def failure(engine, made, cpu="neon"):
    made = made._replace(case=made.case._replace(options=made.case.options._replace(cpu=cpu)))
    result = Experiment(Probe(engine, made.case), made)
    assert result.fails
    return result


def published(failure):
    known = Index(record.finding for record in RECORDS.values()).find(failure)
    return known and next(name for name, one in RECORDS.items() if one.finding.id == known.finding.id)


def large_power():
    return example([("Pow", ("a", "b"), ("y",))], {"a": np.array([3]), "b": np.array([39])})


def empty_lengths():
    tensors = lstm_tensors(batch=0)
    return lstm({name: tensors[name] for name in "XWR"} | {"sequence_lens": np.zeros(0, np.int32)})


@pytest.mark.parametrize("make", [large_power, empty_lengths])
def test_a_bug_that_x86_has_too_is_the_same_finding(engine, make):
    emulated = failure(engine, make())
    assert not emulated.needs_arm and emulated.natively().example.case.options.cpu == ""
    assert published(emulated) == published(failure(engine, make(), "")) is not None


def test_a_bug_of_the_arm_kernels_needs_arm_but_arm_is_not_its_cure(engine):
    arm = failure(engine, example([("Erf", ("x",), ("y",))], {"x": np.float16([-0.03])}))
    cause = cause_of(arm, ())
    assert cause.needs_arm and cause.cure.values[0] == "float16"
    assert belongs(arm, Known(finding(), cause))
    assert not belongs(arm, Known(finding(), replace(cause, circumstances=())))


def test_a_published_arm_bug_is_recognised_behind_another_node(engine):
    nodes = [("Add", ("x", "x"), ("t",)), ("Erf", ("t",), ("y",))]
    assert published(failure(engine, example(nodes, {"x": np.float16([0.01, -0.02])}))) == "arm-erf-float16"


@pytest.mark.parametrize("cpu", ["", "neon"])
def test_a_cause_that_needs_arm_hides_no_failure_that_x86_has(engine, cpu):
    both = failure(engine, large_power(), cpu)
    cause = cause_of(both, ())
    assert belongs(both, Known(finding(), cause))
    assert not belongs(both, Known(finding(), replace(cause, circumstances=(*cause.circumstances, ARM))))


@pytest.mark.parametrize(("terms", "kind"), [(48, "ok"), (4096, "mismatch")])
def test_a_sum_in_16_bits_is_a_trade(engine, terms, kind):
    rng = np.random.default_rng(0)
    tensors = {"a": rng.uniform(1, 2, (2, terms)), "b": rng.uniform(0.5, 1, (terms, 16))}
    tensors = {name: x.astype(np.float16) for name, x in tensors.items()}
    verdict = examine(engine, example([("MatMul", ("a", "b"), ("y",))], tensors, cpu="neon").case)
    assert verdict.kind == kind and "lossy-float16-sums" in verdict.detail


def test_saturated_pairs_excuse_nothing_on_arm():
    case = large_power().case
    names = {
        cpu: [one.name for one in trades_in(case._replace(options=case.options._replace(cpu=cpu))).possible]
        for cpu in ("avx2", "neon")
    }
    assert SATURATION.name in names["avx2"] and SATURATION.name not in names["neon"]


def test_a_report_says_that_it_needs_arm():
    assert "it needs Arm" in dict(describe.facts(finding(cpu="neon")))["Processor"]


def test_each_published_arm_bug_says_what_was_compared():
    arm = [record for record in RECORDS.values() if record.finding.needs_arm]
    assert arm and all(record.compared and record.finding.cause.needs_arm for record in arm)


def test_a_campaign_on_sve_alone_moves_a_failure_to_neon(engine):
    made = example([("Erf", ("x",), ("y",))], {"x": np.float16([-0.03])}, cpu="sve")
    with Engine("onnxruntime", emulates=["sve"]) as sve:
        sve.require_cpu("sve")
        assert sve.cpus[-2:] == ("sve", "neon")
        probe = Probe(sve, made.case)
        smallest, _ = Shrinking(probe, made, Confirmed(probe.verdict(made), 1, 1), fresh=False).finish()
    assert smallest.case.options.cpu == "neon" and "sve" not in engine.cpus
