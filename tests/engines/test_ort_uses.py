"""Uses of a session: campaigns draw each, a right runtime passes each, and a fault in one is reported."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from onnxfuzz.case import codec, uses
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import Options
from onnxfuzz.case.reading import read_cases
from onnxfuzz.case.uses import USES
from onnxfuzz.engines.adapter import Support, Unsupported
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.onnxruntime_web import session_options
from onnxfuzz.engines.ort_settings import FIXED_DIMENSIONS
from onnxfuzz.engines.outcome import Refused
from onnxfuzz.generate import mutate
from onnxfuzz.generate.editor import Example
from onnxfuzz.generate.source import Source
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.report.export.subject import NotExportable, subject_of
from onnxfuzz.report.publish import publish
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.index import Known, belongs
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.shrinking import tidied
from onnxfuzz.triage.store import Store
from support.examples import example
from support.investigation import investigate
from support.paths import SUPPORT


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as started:
        yield started


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    shutil.copy(SUPPORT / "session_faults.py", folder / "sitecustomize.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        with Engine("onnxruntime") as started:
            yield started


def difference(*settings):
    tensors = {"x": np.float32([[1, 2], [4, 8]]), "w": np.float32([[3, 5], [7, 9]])}
    return example([("Sub", ("x", "w"), ("y",))], tensors, constants=("w",), settings=settings).case


def reproduced(engine, case):
    feeds = {port.name: feed for port, feed in zip(case.graph.inputs, case.feeds, strict=True)}
    names = {"np": np, "model": codec.model_bytes(case.graph), "feeds": feeds}
    exec("\n".join(engine.adapter.reproducer(case)), names)
    if "folder" in names:
        names["folder"].cleanup()
    return names["outputs"]


def test_campaigns_draw_every_use_and_disable_single_optimisers(engine):
    source = Source(0, ["Add", "Relu"], engine.support, max_nodes=2)
    with np.errstate(all="ignore"):
        drawn = [mutate.fresh(source).case.options for _ in range(1500)]
    assert {setting for options in drawn for setting in options.settings} >= USES.keys()
    disabled = {options.disabled for options in drawn if options.disabled}
    assert len(disabled) > 20 and all(name in engine.optimisers for (name,) in disabled)


def test_an_engine_that_does_not_offer_them_gets_none():
    source = Source(0, ["Add"], Support(optimiser=True), max_nodes=2)
    assert not any(options.settings or options.disabled for options in (source.options() for _ in range(300)))
    with pytest.raises(Unsupported):
        session_options(Options(settings=(uses.CALLED_BOUND,)))


@pytest.mark.parametrize(
    "settings",
    [
        *[(use,) for use in USES],
        (uses.WEIGHTS_EXTERNAL, uses.RELOAD_ORT, uses.CALLED_BOUND),
        (uses.WEIGHTS_OVERRIDDEN, uses.RELOAD_ONNX, FIXED_DIMENSIONS),
    ],
)
def test_a_use_is_stored_and_changes_no_result(engine, settings):
    case = codec.decode(codec.encode(difference(*settings)))
    assert case.options.settings == settings
    assert (
        engine.run(case).outputs[0].tolist() == reproduced(engine, case)[0].tolist() == [[-2, -3], [-3, -1]]
    )


def test_an_error_reads_the_same_when_the_model_is_in_a_file(engine, tmp_path):
    case = example([("Sub", ("x", "i"), ("y",))], {"x": np.float32([1]), "i": np.int32([1])}).case
    saved = case._replace(options=Options(settings=(uses.RELOAD_ONNX,)))
    write_folder(case, tmp_path / "my project")
    (users,) = read_cases(tmp_path / "my project")
    assert users.case.graph.origin
    assert engine.run(saved) == engine.run(users.case) == engine.run(case)


def test_the_lack_of_optionals_in_the_ort_format_is_no_finding(engine):
    nodes = [("Optional", ("x",), ("o",)), ("OptionalGetElement", ("o",), ("y",))]
    case = example(nodes, {"x": np.float32([1])}, settings=(uses.RELOAD_ORT,)).case
    assert examine(engine, case).kind in ("ok", "unsupported")


@pytest.mark.parametrize("use", USES)
def test_a_fault_that_needs_a_use_is_reported_with_a_script_that_shows_it(faulty, use, tmp_path):
    assert examine(faulty, difference()).kind == "ok"
    (evidence,) = investigate(faulty, difference("session.disable_prepacking=1", use), seconds=60)
    assert evidence.case.options.settings == (use,)
    assert evidence.finding.cause.cure.name == use
    stored = publish(Store(tmp_path), evidence, faulty)
    assert stored.finding.repro_fails
    if not stored.finding.flaky:
        assert USES[use][0] in (stored.path / "report.md").read_text()
    with pytest.raises(NotExportable, match=use):
        subject_of(stored).require_plain_run("an ONNX test folder")
    sound = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert subprocess.run([sys.executable, "-B", stored.path / "repro.py"], env=sound).returncode == 0


def test_one_error_of_a_use_is_one_finding_whatever_the_operator(faulty):
    (evidence,) = investigate(faulty, difference(uses.RELOAD_ORT), seconds=60)
    known = Known(evidence.finding, evidence.finding.cause)

    def is_known(other):
        return belongs(Experiment(Probe(faulty, other.case), other), known)

    assert is_known(
        example([("Softmax", ("x",), ("y",))], {"x": np.float32([1])}, settings=(uses.RELOAD_ORT,))
    )
    assert not is_known(
        example([("Sub", ("x", "x"), ("y",))], {"x": np.float32([1])}, settings=(uses.RELOAD_ONNX,))
    )


def test_a_fault_that_needs_a_disabled_optimiser_is_reported_with_a_script_that_shows_it(faulty, tmp_path):
    case = difference()._replace(options=Options(disabled=("ConstantFolding",)))
    (evidence,) = investigate(faulty, case, seconds=60)
    stored = publish(Store(tmp_path), evidence, faulty)
    assert stored.finding.repro_fails
    assert "the optimiser ConstantFolding is disabled" in (stored.path / "report.md").read_text()


def test_an_optimiser_that_a_failure_does_not_need_disabled_is_on_again():
    """The error names a tensor, so the case cannot be given other names as it is tidied."""
    case = difference()._replace(options=Options(disabled=("GeluFusion",), settings=(uses.RELOAD_ORT,)))
    start = Example(case, evaluate(case))

    def verdict(tried):
        refusal = Refused("load", f"nothing is called {tried.case.graph.inputs[0].name}", False)
        return Verdict("error", "", "error", outcome=refusal)

    tidy = tidied(SimpleNamespace(verdict=verdict), start, verdict(start)).case
    assert tidy.options.disabled == () and tidy.graph is case.graph
