"""The subject of an exported test: a finding's case, the correct result, and what the bug needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, Options
from onnxfuzz.case.text import shortened
from onnxfuzz.engines import registry, user_profiles
from onnxfuzz.engines.accuracy import DOCUMENTED, with_accuracy
from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.profile import merged
from onnxfuzz.engines.profile_file import shipped_profile
from onnxfuzz.engines.trades import Trades
from onnxfuzz.errors import BadInput
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.compare import compare
from onnxfuzz.report import describe, repro, values
from onnxfuzz.report.paths import without_paths
from onnxfuzz.report.terminal import is_withheld
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.cause import listed
from onnxfuzz.triage.evidence import Evidence, is_defined
from onnxfuzz.triage.replay import failing_case, own_engine, private_folder
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import Stored


class NotExportable(BadInput):
    """The format cannot express a test that fails on the bug and passes on a correct engine."""


@dataclass(frozen=True)
class Subject:
    stored: Stored
    evidence: Evidence
    """The finding's evidence. Its case has the options that the test runs under."""
    adapter: Adapter
    """The adapter of the engine that the test runs."""
    engine: str
    options: tuple[str, ...]
    """The run options that the bug needs in its own engine, each as "name=value"."""

    @property
    def name(self) -> str:
        """The test's name, which is valid as a file name and as an identifier in Python and C++."""
        finding, record = self.stored.finding, self.stored.record
        words = record.name if record else "_".join(finding.ops[:3])
        words = "" if self.undisclosed or finding.private else words
        return "_".join([*re.findall("[a-z0-9]+", words.lower()[:60]), finding.id])

    @property
    def undisclosed(self) -> bool:
        record = self.stored.record
        return is_withheld(self.stored) and not (record and record.link)

    @property
    def must_run(self) -> bool:
        """Whether a clean error fails the test."""
        return self.evidence.defined or self.evidence.finding.kind == "error"

    @property
    def overwrites_input(self) -> bool:
        finding = self.evidence.finding
        return finding.kind == "mismatch" and "input" in finding.symptom

    @property
    def wrong_result(self) -> bool:
        """Whether only a comparison of the outputs shows the bug."""
        return self.evidence.finding.kind == "mismatch" and not self.overwrites_input

    @property
    def expected(self) -> tuple[Bounds, ...] | None:
        """The bounds of the outputs, or None if the test does not check them."""
        return self.evidence.expected if self.evidence.defined or self.wrong_result else None

    def heading(self) -> list[str]:
        """Return the lines of the test's opening comment.

        They are printable ASCII, and none ends in a backslash, which would continue a C++ comment.
        """
        finding, record = self.stored.finding, self.stored.record
        title = ascii(without_paths(describe.title(finding, record)))[1:-1]
        runtime = ascii(f"{describe.runtime_name(finding.engine)} {finding.version}".strip())[1:-1]
        return [
            f"Exported by onnxfuzz from finding {finding.id}, which was seen in {runtime}.",
            f"{shortened(title, 200).rstrip('.')}.",
            *["This is an undisclosed memory error. Do not publish this test."] * self.undisclosed,
            *["This test holds a private model and its inputs. Do not share it."] * finding.private,
        ]

    def warnings(self) -> list[str]:
        """What the user should know of the test, whatever its format."""
        notes = {
            "it is a memory error that has not been disclosed. Report it privately to the runtime's "
            "maintainers before you commit or publish this test.": self.undisclosed,
            "it fails only under AddressSanitizer, so run it with a sanitized build, or with the "
            "sanitizer's runtime in LD_PRELOAD.": self.evidence.finding.asan,
        }
        return [note for note, applies in notes.items() if applies]

    def require_plain_run(self, holder: str) -> None:
        """Raise `NotExportable` unless one run under a runtime's defaults shows the bug."""
        finding, case = self.evidence.finding, self.evidence.case
        needs = {
            f"run options ({', '.join(self.options)})": bool(self.options),
            "earlier runs of the same session": bool(case.earlier),
            "inputs that end at a guard page": repro.GUARD in finding.repro_needs,
            "poisoned memory": repro.POISON in finding.repro_needs,
            "a look at the inputs after the run": self.overwrites_input,
            f"a model in the format of {self.engine}": self.adapter.model_file != "model.onnx",
        }
        if needed := [need for need, is_needed in needs.items() if is_needed]:
            raise NotExportable(
                f"it needs {listed(needed)}, which {holder} cannot hold. Use --format pytest."
            )


def named(store: Store, name: str) -> Stored:
    """Look up a finding by a prefix of its id, or a published bug by its name."""
    bugs = {record.finding.id: record.finding.engine for record in records() if record.name == name}
    if len(bugs) > 1:
        choices = ", ".join(f"{key} in {engine}" for key, engine in bugs.items())
        raise BadInput(f"{len(bugs)} published bugs are named {name!r}, so give an id: {choices}")
    return store.get(next(iter(bugs), name))


def subject_of(stored: Stored, engine: str | None = None) -> Subject:
    """Prepare a finding for export. No engine is run, so this still works after the bug has been fixed."""
    finding = stored.finding
    if finding.repro_fails is False:
        raise NotExportable("its repro.py passed when it was tried in a fresh process, and so would a test.")
    spec = registry.parse(engine or own_engine(finding))
    if spec.release or spec.python:
        raise NotExportable(
            "a test runs the release that is installed. Name the engine alone, and set ONNX_TEST_PYTHON to "
            "another interpreter when you run the test."
        )
    adapter = registry.adapter_for(spec.name)
    adapter.asan = finding.asan
    evidence = _evidence(stored)
    options = _needed_options(evidence)
    if repro.OPTIONS not in finding.repro_needs or spec.family != registry.parse(finding.engine).family:
        evidence = repro.under_defaults(evidence, adapter)
    evidence = _with_documented_accuracy(evidence, adapter, spec.name)
    subject = Subject(stored, evidence, adapter, spec.name, options)
    if subject.wrong_result:
        if evidence.expected is None:
            raise NotExportable(
                "no right result is known for its case, so a test would have nothing to check."
            )
        if (
            evidence.actual is not None
            and compare(evidence.expected, Returned(list(evidence.actual))) is None
        ):
            raise NotExportable("the result that was stored with it is an allowed one, so a test would pass.")
    return subject


def _with_documented_accuracy(evidence: Evidence, adapter: Adapter, engine: str) -> Evidence:
    """Widen the bounds by the engine's profiles, so that the test passes once the bug is fixed."""
    chosen = [profile for profile in user_profiles.in_use() if profile.is_for(engine)]
    accuracy = merged([*map(shipped_profile, adapter.profiles), *chosen]).accuracy
    if not accuracy or evidence.expected is None:
        return evidence
    with reading(frozenset({DOCUMENTED.name}), with_accuracy(Trades(), accuracy).amendments):
        return replace(evidence, expected=evaluate(evidence.case).outputs or evidence.expected)


def _needed_options(evidence: Evidence) -> tuple[str, ...]:
    finding, case = evidence.finding, evidence.case
    adapter = registry.adapter_for(finding.engine)
    own = case.options if repro.OPTIONS in finding.repro_needs else adapter.as_default(case.options)
    default = adapter.as_default(Options())
    if adapter.reproducer(case._replace(options=own)) == adapter.reproducer(case._replace(options=default)):
        return ()
    triples = zip(Options._fields, own, default, strict=True)
    return tuple(f"{name}={value}" for name, value, usual in triples if value != usual)


def _evidence(stored: Stored) -> Evidence:
    finding, case = stored.finding, failing_case(stored).case
    if stored.path.suffix == ".onnx" and stored.record:
        return replace(stored.record.evidence_of(case), finding=finding)
    folder = private_folder(stored.path.parents[1], finding.id) if finding.private else stored.path
    judged = evaluate(case)
    kept, actual = _kept_values(folder / values.NAME, [port.dtype for port in case.graph.outputs])
    defined = stored.defined if judged.outputs is None else is_defined(judged)
    return Evidence(finding, case, case, judged.outputs or kept, actual, defined)


def _kept_values(
    path: Path, dtypes: Sequence[np.dtype[np.generic]]
) -> tuple[tuple[Bounds, ...] | None, tuple[Array, ...] | None]:
    """Read the stored bounds and the engine's stored outputs, if all the outputs are tensors."""
    if not path.is_file() or any(map(is_container, dtypes)):
        return None, None
    bounds, actual = [], []
    for row, dtype in zip(values.read_values(path.parent), dtypes, strict=False):
        if row.low is not None and row.high is not None:
            held = FORMATS[dtype].wide if dtype in FORMATS else dtype
            bounds.append(Bounds(row.low.astype(held), row.high.astype(held), dtype))
        if row.actual is not None and row.actual_dtype == row.expected_dtype:
            actual.append(row.actual.astype(dtype))
    return (
        tuple(bounds) if len(bounds) == len(dtypes) else None,
        tuple(actual) if len(actual) == len(dtypes) else None,
    )
