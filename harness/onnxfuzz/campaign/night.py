"""A whole night: replay what is known, fuzz, and prune the corpus. `night_reports` writes it up."""

import dataclasses
import math
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.messages import GRACE
from onnxfuzz.campaign.night_reports import begin, findings_of
from onnxfuzz.campaign.replay import prune
from onnxfuzz.campaign.revisit import Revisit
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.campaign.signals import on_signals
from onnxfuzz.campaign.targets import check_names
from onnxfuzz.engines import deadline
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import OnnxfuzzError, OutOfTime
from onnxfuzz.report import nightly
from onnxfuzz.report.nightly import Night
from onnxfuzz.triage import baseline
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import INHERITED

# Shares of the night's time.
_REPLAYING = 0.4
_PRUNING = 0.08
_LEAST_FUZZING = 0.5
_MOST_PRUNING_SECONDS = 300
_OVERHEAD_SECONDS = 3
"""The seconds reserved for starting up, for starting an engine to prune with, and for the reports."""


def run_night(settings: Settings, fuzz: Callable[[Settings], Summary], say: Callable[[str], None]) -> Night:
    """Run the whole night except its reports.

    Errors are collected in `Night.errors`, and a signal ends it early.
    """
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


def _cpu() -> float:
    return sum(os.times()[:4])


class _Shift:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self.settings, self.say = settings, say
        self.began, self.cpu = time.monotonic(), _cpu()
        self.seconds = math.inf if settings.seconds is None else settings.seconds
        self.store = Store(settings.reports)
        self.night = begin(self.store)
        self._baselines: list[baseline.Baseline] = []
        self._entries = set(corpus.entries(settings.corpus / "work"))

    def replay_all(self, whole_night: ExitStack) -> tuple[str, ...]:
        """Start the engines, and replay the findings and the regression cases.

        Return the engines that started.
        """
        engines = self._start(whole_night)
        with ExitStack() as stack:
            # Replaying ends in time to leave fuzzing its share, even if an engine hangs.
            stack.enter_context(deadline.within(max(self.seconds * (1 - _LEAST_FUZZING), 5) - self._spent()))
            revisit = Revisit(self.store, self.night, self._baselines, self._must_stop_replaying)
            revisit.findings(engines)
            if replayed := nightly.replayed_line(self.night):
                self.say(replayed)
            with suppress(OutOfTime):
                self._note_mended()
            folder = self.settings.corpus / "regressions"
            if folder.is_dir() and any(folder.iterdir()):
                revisit.regressions(engines, folder)
                self.say(nightly.regressions_line(self.night))
        return tuple(engine.spec for engine in engines)

    def fuzz(self, fuzz: Callable[[Settings], Summary], specs: tuple[str, ...]) -> Summary:
        night, seconds, cpu = self.night, None, _cpu()
        if self.settings.seconds is not None:
            # Allow for the campaign's grace period, in which it finishes triaging its last failures.
            rest = self._left() - self._pruning_seconds() - GRACE
            seconds = max(rest, self.seconds * _LEAST_FUZZING)
        summary = fuzz(dataclasses.replace(self.settings, engines=specs, seconds=seconds, every_cpu=True))
        # The campaign counts its own CPU time, which on a cluster is spent on other machines.
        self.cpu += _cpu() - cpu
        night.cases, night.models, night.verdicts = summary.cases, summary.models, summary.verdicts
        night.blocks, night.cpu_seconds = summary.blocks, summary.cpu_seconds
        night.dropped = summary.dropped
        night.notes += summary.notes
        night.record_failures(*summary.finding_ids)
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
        """Record the findings that do not fail the night: those that the baseline has, and those outside the
        focus.
        """
        night, findings = self.night, findings_of(self.store, self.night.names)
        night.aside = [
            one.finding.id for one in baseline.within_focus(findings, self.settings.ops) if one.aside
        ]
        failing = [one for one in findings if one.finding.id not in (*night.passed, *night.closed)]
        compared = baseline.against(self._baselines, failing, night.failed)
        night.inherited = [one.finding.id for one in compared if one.state == INHERITED]
        night.remarks = {one.finding.id: one.remark for one in compared if one.remark}

    def _note_mended(self) -> None:
        for old in self._baselines:
            for one in old.mended(self.store, self._must_stop_replaying):
                if (title := nightly.public_words(one, False)[0]) not in self.night.mended:
                    self.night.mended.append(title)

    def _start(self, stack: ExitStack) -> list[Engine]:
        engines = []
        for spec in dict.fromkeys(self.settings.engines):
            try:
                engine = stack.enter_context(
                    Engine(spec, asan=self.settings.asan, emulates=self.settings.cpus)
                )
                for level in self.settings.cpus:
                    engine.require_cpu(level)
                self.night.engines[spec] = engine.version
                self.night.names.append(engine.name)
                if old := stack.enter_context(
                    baseline.baseline_of(engine, self.settings.baseline, self.store.reports)
                ):
                    self._baselines.append(old)
                    self.night.baseline = ", ".join(dict.fromkeys(one.label for one in self._baselines))
                engines.append(engine)
            except OnnxfuzzError as error:
                self.night.errors.append(str(error))
        return engines

    def _spent(self) -> float:
        return time.monotonic() - self.began

    def _left(self) -> float:
        return self.began + self.seconds - _OVERHEAD_SECONDS - time.monotonic()

    def _pruning_seconds(self) -> float:
        return min(self.seconds * _PRUNING, _MOST_PRUNING_SECONDS)

    def _must_stop_replaying(self) -> bool:
        return time.monotonic() - self.began > max(self.seconds * _REPLAYING, 5)
