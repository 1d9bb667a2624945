"""A whole night: replay what is known, fuzz, prune the corpus, and write the reports."""

import dataclasses
import hashlib
import math
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from onnxfuzz import __version__
from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.messages import GRACE
from onnxfuzz.campaign.replay import prune
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.campaign.signals import on_signals
from onnxfuzz.campaign.targets import check_names
from onnxfuzz.case import codec
from onnxfuzz.case.folder import Loaded
from onnxfuzz.engines import deadline
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, NewerFormat, OnnxfuzzError, OutOfTime
from onnxfuzz.files import write_atomic
from onnxfuzz.oracle.judge import examine
from onnxfuzz.ownership import delete_ours, require_ours
from onnxfuzz.report import history, nightly
from onnxfuzz.report.html import write_page
from onnxfuzz.report.junit import junit
from onnxfuzz.report.nightly import Night, Replay
from onnxfuzz.report.publish import publish
from onnxfuzz.report.sarif import sarif
from onnxfuzz.triage import baseline
from onnxfuzz.triage.ingest import each_case
from onnxfuzz.triage.replay import failing_case, replay, shows_fixed
from onnxfuzz.triage.store import FAILING, Store, Stored, ranked
from onnxfuzz.triage.stored import INHERITED
from onnxfuzz.triage.triager import Triager
from onnxfuzz.triage.wording import family

# Shares of the night's time.
_REPLAYING = 0.4
_PRUNING = 0.08
_LEAST_FUZZING = 0.5
_MOST_PRUNING_SECONDS = 300
_ONE_FAILURE_SECONDS = 60
_OVERHEAD_SECONDS = 3
"""Kept back for starting up, for starting an engine to prune with, and for the reports."""


def run_night(settings: Settings, fuzz: Callable[[Settings], Summary], say: Callable[[str], None]) -> Night:
    """Everything but the reports. What goes wrong ends up in `Night.errors`, and a signal ends it early."""
    check_names(settings.targets, settings.ops, settings.dtypes)
    shift = _Shift(settings, say)
    night, summary = shift.night, Summary(shift.night.started)
    with ExitStack() as stack:
        try:
            with on_signals(signal.default_int_handler):
                if specs := shift.replay_all(stack):
                    summary = shift.fuzz(fuzz, specs)
                    if summary.interrupted:
                        raise KeyboardInterrupt
                    shift.prune(specs)
        except KeyboardInterrupt:
            night.notes.append("The night was stopped early by a signal.")
        except (OnnxfuzzError, OSError) as error:
            night.errors.append(str(error))
        try:
            shift.set_apart()
        except (OnnxfuzzError, OSError) as error:
            night.errors.append(str(error))
    if not (summary.tested or summary.finding_ids or night.errors):
        night.errors.append("nothing was tested")
    night.seconds = round(time.monotonic() - shift.began, 1)
    night.cpu_seconds = round(night.cpu_seconds + _cpu() - shift.cpu, 3)
    return night


def conclude(reports: Path, night: Night, fail_on: str, disclose: bool = False) -> list[Stored]:
    """Record the night and write its reports. Returns the findings of its engines.

    Without `disclose`, what anyone may read does not say what a memory error is.
    """
    store = Store(reports)
    for name in dict.fromkeys([*night.failed, *night.passed]):
        store.observe(name, fails=name in night.failed)
    # `list` and the page show only `findings/`, and must not lack one from `upstream/` that fails the night.
    findings = [
        store.copy_in(one) if one.state in FAILING else one for one in findings_of(store, night.names)
    ]
    findings = [
        dataclasses.replace(
            one,
            state=INHERITED if one.finding.id in night.inherited else one.state,
            aside=one.finding.id in night.aside,
        )
        for one in findings
    ]
    earlier = history.read_all(reports / "nights", Night, store.problems)
    repeated = history.files(reports / "nights")[-1:] if earlier and earlier[-1].id == night.id else []
    earlier = [one for one in earlier if one.id != night.id]
    _require_outputs(reports)
    write_page(store)
    for problem in store.problems.values():
        (night.errors if isinstance(problem, NewerFormat) else night.notes).append(str(problem))
    night.notes, night.errors = list(dict.fromkeys(night.notes)), list(dict.fromkeys(night.errors))
    history.append(reports / "nights", dataclasses.asdict(night))
    for path in repeated:
        delete_ours(path)
    summary = nightly.summary(night, findings, earlier, fail_on, disclose)
    write_atomic(reports / "summary.md", summary)
    write_atomic(reports / "junit.xml", junit(night, findings, fail_on, disclose))
    write_atomic(reports / "onnxfuzz.sarif", sarif(night, findings, store.known_path, disclose))
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(step_summary, "a", encoding="utf-8") as handle:
            handle.write(summary)
    return findings


def findings_of(store: Store, engine_names: Sequence[str]) -> list[Stored]:
    stored = store.all()
    by_id = {one.finding.id: one for one in (*store.upstream(), *stored)}
    return ranked(one for one in by_id.values() if one.finding.engine in engine_names)


def _require_outputs(reports: Path) -> None:
    require_ours(*(reports / name for name in ("index.html", "summary.md", "junit.xml", "onnxfuzz.sarif")))


def begin(store: Store) -> Night:
    """Raises `BadInput`, before any time is spent, if the night's reports would replace a user's file."""
    _require_outputs(store.reports)
    before = {stored.finding.id: stored.state for stored in (*store.all(), *store.upstream())}
    return Night(history.timestamp(), before=before)


def _cpu() -> float:
    return sum(os.times()[:4])


class _Shift:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self.settings, self.say = settings, say
        self.began, self.cpu = time.monotonic(), _cpu()
        self.seconds = math.inf if settings.seconds is None else settings.seconds
        self.store = Store(settings.reports)
        self.night = begin(self.store)
        self._baseline: Engine | None = None
        self._triagers: dict[str, Triager] = {}
        self._entries = set(corpus.entries(settings.corpus / "work"))
        earlier = history.read_all(settings.reports / "nights", Night)
        self._causes = {one.key: one.causes for night in earlier for one in night.regressions if one.causes}

    def replay_all(self, whole_night: ExitStack) -> tuple[str, ...]:
        """Returns the engines that started."""
        if spec := self.settings.baseline:
            self._baseline = whole_night.enter_context(Engine(spec, asan=self.settings.asan))
            self.night.baseline = f"{spec} ({self._baseline.version})"
        with ExitStack() as stack:
            engines = self._start(stack)
            # Replaying ends in time to leave fuzzing its share, even if an engine hangs.
            stack.enter_context(deadline.within(max(self.seconds * (1 - _LEAST_FUZZING), 5) - self._spent()))
            self._replay_findings(engines)
            with suppress(OutOfTime):
                self._note_mended(engines)
            folder = self.settings.corpus / "regressions"
            if folder.is_dir() and any(folder.iterdir()):
                for loaded in each_case([folder], lambda problem: self.night.notes.append(str(problem))):
                    self.night.regressions += [self._replay_regression(engine, loaded) for engine in engines]
                self.say(nightly.regressions_line(self.night))
        return tuple(engine.spec for engine in engines)

    def fuzz(self, fuzz: Callable[[Settings], Summary], specs: tuple[str, ...]) -> Summary:
        night, seconds, cpu = self.night, None, _cpu()
        if self.settings.seconds is not None:
            # The campaign may run over by its grace, to see its last failures through.
            rest = self._left() - self._pruning_seconds() - GRACE
            seconds = max(rest, self.seconds * _LEAST_FUZZING)
        summary = fuzz(dataclasses.replace(self.settings, engines=specs, seconds=seconds, every_cpu=True))
        # The campaign counts its own time, which on a cluster is not ours.
        self.cpu += _cpu() - cpu
        night.cases, night.models, night.verdicts = summary.cases, summary.models, summary.verdicts
        night.blocks, night.cpu_seconds = summary.blocks, summary.cpu_seconds
        night.notes += summary.notes
        self._failed(*summary.finding_ids)
        return summary

    def prune(self, specs: Sequence[str]) -> None:
        for spec in specs:
            seconds = min(self._left(), self._pruning_seconds()) / len(specs)
            if seconds <= 0 or not self.settings.native_coverage:
                return
            try:
                with deadline.within(seconds + _OVERHEAD_SECONDS):
                    pruned = prune(self.settings.corpus, [spec], seconds)
            except OnnxfuzzError as error:
                self.night.notes.append(f"The corpus was not pruned: {error}")
            else:
                self.night.notes += map(str, pruned.problems.values())
                removed = sorted(self._entries.intersection(pruned.removed))
                self.night.pruned += [str(path.relative_to(self.settings.corpus)) for path in removed]
                self.say(f"Pruned the corpus of {spec}: {pruned.kept} kept, {len(pruned.removed)} removed.")

    def set_apart(self) -> None:
        """Note the findings that fail nothing tonight: the baseline's, and those outside the focus."""
        night, findings = self.night, findings_of(self.store, self.night.names)
        night.aside = [
            one.finding.id for one in baseline.within_focus(findings, self.settings.ops) if one.aside
        ]
        if self._baseline is not None and night.baseline:
            failing = [one for one in findings if one.finding.id not in night.passed]
            compared = baseline.against(self._baseline, failing, night.failed)
            night.inherited = [one.finding.id for one in compared if one.state == INHERITED]

    def _note_mended(self, engines: list[Engine]) -> None:
        if self._baseline is None:
            return
        names = [*self.night.names, self._baseline.name]
        bugs = [*findings_of(self.store, names), *self.store.published(self._baseline.name)]
        for engine in engines:
            in_time = (one for one in bugs if not self._must_stop_replaying())
            titles = (
                nightly.public_words(one, False)[0]
                for one in baseline.mended(engine, self._baseline, in_time)
            )
            self.night.mended += [title for title in titles if title not in self.night.mended]

    def _start(self, stack: ExitStack) -> list[Engine]:
        engines = []
        for spec in dict.fromkeys(self.settings.engines):
            try:
                engine = stack.enter_context(Engine(spec, asan=self.settings.asan))
                self.night.engines[spec] = engine.version
                self.night.names.append(engine.name)
                engines.append(engine)
            except OnnxfuzzError as error:
                self.night.errors.append(str(error))
        return engines

    def _replay_findings(self, engines: list[Engine]) -> None:
        findings = findings_of(self.store, self.night.names)
        # If time runs short, those that decide how the night ends have had theirs.
        findings.sort(key=lambda one: (one.state not in (*FAILING, "fixed"), one.finding.kind == "hang"))
        for done, stored in enumerate(findings):
            if self._must_stop_replaying():
                self.night.notes.append(f"There was no time to replay {len(findings) - done} findings.")
                break
            own = [engine for engine in engines if engine.name == stored.finding.engine]
            try:
                passes = [self._passes(engine, stored) for engine in own]
            except BadInput as error:
                self.night.notes.append(str(error))
                continue
            except OutOfTime:
                self.night.notes.append(f"There was no time to replay {len(findings) - done} findings.")
                break
            if all(passes) and stored.finding.id not in self.night.failed:
                self.night.passed.append(stored.finding.id)
        if findings:
            self.say(f"Replayed findings: {len(self.night.failed)} fail, {len(self.night.passed)} pass.")

    def _passes(self, engine: Engine, stored: Stored) -> bool:
        finding, verdict = stored.finding, replay(engine, stored)
        if not verdict.is_finding:
            return shows_fixed(finding, verdict) and (engine.asan or not finding.asan)
        if family(verdict.symptom) == family(finding.symptom):
            self._failed(finding.id)
        else:
            # It fails in another way, which may be another bug.
            self._investigate(engine, failing_case(stored))
        return False

    def _replay_regression(self, engine: Engine, loaded: Loaded) -> Replay:
        name = os.path.relpath(loaded.label, self.settings.corpus / "regressions")
        if not self._must_stop_replaying():
            with suppress(OutOfTime):
                return self._judge_regression(engine, loaded, name)
        return Replay(name, engine.spec, "")

    def _judge_regression(self, engine: Engine, loaded: Loaded, name: str) -> Replay:
        engine.refresh()
        verdict = examine(engine, loaded.case, loaded.given)
        if not verdict.is_finding:
            return Replay(name, engine.spec, verdict.kind)
        facts = repr((__version__, engine.name, engine.version, verdict.kind, verdict.symptom))
        key = hashlib.sha256(codec.encode(loaded.case) + facts.encode()).hexdigest()[:16]
        found: Sequence[str] | None = self._causes.get(key)
        if found and set(found) <= self.night.before.keys():
            self._failed(*found)
        elif (found := self._investigate(engine, loaded)) is None:
            return Replay(name, engine.spec, "")
        return Replay(name, engine.spec, verdict.kind, tuple(found), key)

    def _investigate(self, engine: Engine, loaded: Loaded) -> list[str] | None:
        """The ids of the case's causes, or None if the time ran out."""
        until = time.monotonic() + _ONE_FAILURE_SECONDS

        def stop() -> bool:
            return self._must_stop_replaying() or time.monotonic() > until

        if engine.spec not in self._triagers:
            self._triagers[engine.spec] = Triager(engine, self.store, publish, baseline=self._baseline)
        triager, found = self._triagers[engine.spec], []
        for evidence in triager.door(loaded, stop).evidence():
            # Half minimised, a known cause could go unrecognised and fail the night.
            if not evidence.finding.minimal and self._must_stop_replaying():
                self.night.notes.append(f"{loaded.label} fails, and there was no time to find out why.")
                return None
            found.append(triager.keep(evidence).finding.id)
            self._failed(found[-1])
        return found

    def _failed(self, *ids: str) -> None:
        night = self.night
        night.failed = list(dict.fromkeys([*night.failed, *ids]))
        night.passed = [name for name in night.passed if name not in ids]

    def _spent(self) -> float:
        return time.monotonic() - self.began

    def _left(self) -> float:
        return self.began + self.seconds - _OVERHEAD_SECONDS - time.monotonic()

    def _pruning_seconds(self) -> float:
        return min(self.seconds * _PRUNING, _MOST_PRUNING_SECONDS)

    def _must_stop_replaying(self) -> bool:
        return time.monotonic() - self.began > max(self.seconds * _REPLAYING, 5)
