"""The entry point through which a user's model reaches triage.

Each failure is investigated on a disguise, so the rest of triage never sees the user's names or values. If no
disguise fails, the finding is private: its case goes to `reports/private/ID`, which git ignores, and
`reports/findings/ID` gets a disguised case and a few facts.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from onnxfuzz.case.folder import Loaded
from onnxfuzz.case.model import Case
from onnxfuzz.errors import OutOfTime
from onnxfuzz.generate.editor import Example
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.privacy.disguise import disguised
from onnxfuzz.triage import naming
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.ingest import Generated
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.regions import starting_points
from onnxfuzz.triage.wording import family

_DRAWS = 3


class Door:
    def __init__(
        self, pipeline: Pipeline, loaded: Loaded, stop: Callable[[], bool], *, thorough: bool = False
    ) -> None:
        """With `thorough`, even a known bug is reduced."""
        self._pipeline, self._loaded, self._thorough = pipeline, loaded, thorough
        self._probe = pipeline.probe(loaded.case, loaded.given, stop)

    @property
    def verdict(self) -> Verdict | None:
        """The verdict on the original case, once it has been judged.

        It may quote the user's names and values.
        """
        return self._probe.first_verdict

    def evidence(self) -> Iterator[Evidence]:
        """Yield the evidence for each cause.

        Pass each to the pipeline's `keep` before asking for the next.
        """
        seen: set[str] = set()
        for start in starting_points(self._probe):
            judged = self.verdict if start.case is self._loaded.case else None
            if isinstance(self._loaded, Generated):
                found = self._causes(self._probe, start, judged)
            else:
                found = self._without_secrets(start, judged or self._probe.verdict(start, fresh=True))
            for evidence in found:
                if evidence.finding.id not in seen:
                    seen.add(evidence.finding.id)
                    yield evidence
            if any(map(self._pipeline.fails_run, seen)):
                return  # The run fails already, so do not search the rest of a large model.

    def _causes(self, probe: Probe, start: Example, verdict: Verdict | None) -> Iterator[Evidence]:
        hang = verdict if verdict and verdict.kind == "hang" else None
        return self._pipeline.causes(probe, start, hang, thorough=self._thorough)

    def _without_secrets(self, real: Example, verdict: Verdict) -> Iterator[Evidence]:
        pipeline = self._pipeline
        if verdict.trade and (known := pipeline.explain(Experiment(self._probe, real, verdict)).causes):
            # The known finding's case holds nothing of the user's.
            yield pipeline.memory.evidence_of(known[0].finding)
            return
        found = []
        for evidence in (
            self._in_disguise(real.case, verdict.symptom, verdict.trade) if verdict.is_finding else ()
        ):
            found.append(evidence)
            yield evidence
        if found and not self._has_more(real, verdict, found):
            return
        # Minimise the real case. Once it is smaller, a disguise of it may fail too.
        hang = verdict if verdict.kind == "hang" else None
        for evidence in pipeline.causes(self._probe, real, hang, thorough=True):
            if evidence.finding.id in {one.finding.id for one in found}:
                continue
            finding = evidence.finding
            late = self._probe.stop() and not finding.minimal
            public = [] if late else list(self._in_disguise(evidence.case, finding.symptom, finding.trade))
            yield from public or [_private(evidence, evidence.finding.id in pipeline.memory.index.findings)]

    def _in_disguise(self, real: Case, symptom: str, trade: str) -> Iterator[Evidence]:
        """Triage the first disguise that fails as the real case does.

        A loss to a trade does not count as the same failure as a bug.
        """
        for draw in range(_DRAWS):
            if draw and self._probe.stop():
                return
            example = _example(disguised(real, draw))
            probe = self._pipeline.probe(example.case, None, self._probe.stop)
            try:
                verdict = probe.verdict(example, fresh=True)
            except OutOfTime:
                return
            # A message may quote a name, so only the symptoms can be compared.
            if verdict.is_finding and family(verdict.symptom) == family(symptom) and verdict.trade == trade:
                yield from self._causes(probe, example, verdict)
                return

    def _has_more(self, real: Example, verdict: Verdict, found: list[Evidence]) -> bool:
        """Whether the real values fail for a reason that their disguise did not show."""
        steady = all(one.finding.minimal and not one.finding.flaky for one in found)
        if not steady or verdict.kind == "hang" or self._probe.stop():
            return False
        with suppress(OutOfTime):
            return self._pipeline.explain(Experiment(self._probe, real, verdict)).rest is not None
        return False


def _example(case: Case) -> Example:
    return Example(case, evaluate(case))


def _private(evidence: Evidence, known: bool) -> Evidence:
    """Mark the evidence as private.

    A new cause gets an id that no shareable finding has, because a private finding cannot be compared with
    those.
    """
    finding = evidence.finding
    name = hashlib.sha256(repr(("private", finding.id, finding.cause)).encode()).hexdigest()[:12]
    return replace(evidence, finding=replace(finding, id=finding.id if known else name, private=True))


def shareable(evidence: Evidence) -> Evidence:
    """Return the part of a private finding that may be shared.

    Any field that is not listed here is left out.
    """
    real, case = evidence.finding, disguised(evidence.case)
    crash = real.crash and Crash(
        real.crash.signal, real.crash.phase, real.crash.code, memory_error=real.crash.memory_error
    )
    finding = Finding(
        id=real.id,
        kind=real.kind,
        engine=real.engine,
        ops=tuple(case.graph.ops),
        title=naming.title(case.graph.ops, (), real.symptom, ["a private model"], real.optimiser),
        symptom=real.symptom,
        needs=(),
        detail=f"The details are in private/{real.id} of the reports folder.",
        version=real.version,
        platform=real.platform,
        found=real.found,
        dtypes=real.dtypes,
        special=real.special,
        optimiser=real.optimiser,
        reproduced=real.reproduced,
        attempts=real.attempts,
        minimal=real.minimal,
        asan=real.asan,
        crash=crash,
        cpu=real.cpu,
        stray_access=real.stray_access,
        private=True,
    )
    return Evidence(finding, case, case, None, None, evidence.defined)
