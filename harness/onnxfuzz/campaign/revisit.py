"""The first part of a night: running the stored findings and the regression cases again."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from onnxfuzz import __version__
from onnxfuzz.campaign.night_reports import findings_of
from onnxfuzz.case import codec
from onnxfuzz.case.folder import Loaded
from onnxfuzz.case.processors import emulated
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, OutOfTime
from onnxfuzz.oracle.judge import examine
from onnxfuzz.privacy.door import Door
from onnxfuzz.report import history
from onnxfuzz.report.nightly import Night, ReplayResult
from onnxfuzz.report.publish import publish
from onnxfuzz.triage.baseline import Baseline
from onnxfuzz.triage.ingest import each_case
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.replay import failing_case, replay_counted, shows_fixed, still_failing_variant
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import CLOSED, FAILING, Stored
from onnxfuzz.triage.wording import family

_ONE_FAILURE_SECONDS = 60
_FAILS, _PASSES, _NOT_RUN, _FAILS_DIFFERENTLY = "fails", "passes", "not run", "fails differently"


class Revisit:
    """Replays findings and records the results in `night`.

    Their states change only when the night is concluded.
    """

    def __init__(
        self, store: Store, night: Night, baselines: Sequence[Baseline], must_stop: Callable[[], bool]
    ) -> None:
        self.store, self.night, self._must_stop = store, night, must_stop
        self._baselines = {baseline.engine: baseline for baseline in baselines}
        self._pipelines: dict[str, Pipeline] = {}
        earlier = history.read_all(store.reports / "nights", Night)
        self._causes = {one.key: one.causes for night in earlier for one in night.regressions if one.causes}

    def findings(self, engines: Sequence[Engine]) -> None:
        findings = findings_of(self.store, self.night.names)
        # The findings that decide the night's exit code go first, in case the time runs out.
        findings.sort(key=lambda one: (one.state not in (*FAILING, *CLOSED), one.finding.kind == "hang"))
        with suppress(OutOfTime):
            while findings and not self._must_stop():
                try:
                    self._revisit(findings[0], engines)
                except BadInput as error:
                    self.night.notes.append(str(error))
                del findings[0]
        if findings:
            self.night.notes.append(f"There was no time to replay {len(findings)} findings.")

    def regressions(self, engines: Sequence[Engine], folder: Path) -> None:
        for loaded in each_case([folder], lambda problem: self.night.notes.append(str(problem))):
            self.night.regressions += [self._replay_regression(engine, loaded, folder) for engine in engines]

    def _revisit(self, stored: Stored, engines: Sequence[Engine]) -> None:
        """Replay one finding.

        It is fixed or closed only if that holds on each of tonight's builds of its engine.
        """
        name = stored.finding.id
        outcomes = {self._outcome(one, stored) for one in engines if one.name == stored.finding.engine}
        if _FAILS in outcomes:
            self.night.record_failures(name)
        if name in self.night.failed or _NOT_RUN in outcomes:
            return
        if reasons := outcomes - {_PASSES}:
            self.night.closed[name] = min(reasons)
        else:
            self.night.passed.append(name)

    def _outcome(self, engine: Engine, stored: Stored) -> str:
        """Replay a finding on one engine.

        Return one of the four constants above, "unchecked" or "unsupported".
        """
        finding, loaded = stored.finding, failing_case(stored)
        if emulated(finding.cpu) and finding.cpu not in engine.cpus:
            return _NOT_RUN  # A night installs the emulator only if `--cpu` asks for it.
        verdict, runs = replay_counted(engine, stored)
        if verdict.is_finding and family(verdict.symptom) == family(finding.symptom):
            if runs > 1 and not finding.flaky and not finding.memory_error:
                self.store.record_flaky(finding.id, runs)
            return _FAILS
        if verdict.is_finding:
            # The other failure may only be hiding this one. So a known finding keeps its state, and does
            # not count as regressed when it shows again.
            others = self._investigate(engine, loaded)
            return _FAILS_DIFFERENTLY if others and stored.state in (*FAILING, "closed") else _NOT_RUN
        if finding.asan > engine.asan or (finding.cpu and finding.cpu not in engine.cpus):
            return _NOT_RUN
        # If a variant still fails with this finding's cause, it becomes the finding's case, and counts as a
        # failure tonight.
        variant = None if stored.state in CLOSED else still_failing_variant(engine, stored)
        if variant is not None and self._investigate(engine, variant) is None:
            return _NOT_RUN
        return _PASSES if shows_fixed(finding, verdict) else verdict.kind

    def _replay_regression(self, engine: Engine, loaded: Loaded, folder: Path) -> ReplayResult:
        name = os.path.relpath(loaded.label, folder)
        if not self._must_stop():
            with suppress(OutOfTime):
                return self._judge_regression(engine, loaded, name)
        return ReplayResult(name, engine.spec, "")

    def _judge_regression(self, engine: Engine, loaded: Loaded, name: str) -> ReplayResult:
        engine.refresh()
        verdict = examine(engine, loaded.case, loaded.given)
        if not verdict.is_finding:
            return ReplayResult(name, engine.spec, verdict.kind)
        facts = repr((__version__, engine.name, engine.version, verdict.kind, verdict.symptom))
        key = hashlib.sha256(codec.encode(loaded.case) + facts.encode()).hexdigest()[:16]
        found: Sequence[str] | None = self._causes.get(key)
        if found and set(found) <= self.night.before.keys():
            self.night.record_failures(*found)
        elif (found := self._investigate(engine, loaded)) is None:
            return ReplayResult(name, engine.spec, "")
        return ReplayResult(name, engine.spec, verdict.kind, tuple(found), key)

    def _investigate(self, engine: Engine, loaded: Loaded) -> list[str] | None:
        """The ids of the case's causes, or None if the time ran out."""
        until = time.monotonic() + _ONE_FAILURE_SECONDS

        def stop() -> bool:
            return self._must_stop() or time.monotonic() > until

        if engine.spec not in self._pipelines:
            self._pipelines[engine.spec] = Pipeline(
                engine, self.store, publish, baseline=self._baselines.get(engine)
            )
        pipeline, found = self._pipelines[engine.spec], []
        for evidence in Door(pipeline, loaded, stop).evidence():
            # A partly minimised case may hide that its cause is known, and would then wrongly fail the night.
            if not evidence.finding.minimal and self._must_stop():
                self.night.notes.append(f"{loaded.label} fails, and there was no time to find out why.")
                return None
            found.append(pipeline.keep(evidence).finding.id)
            self.night.record_failures(found[-1])
        return found
