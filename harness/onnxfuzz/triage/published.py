"""The published bugs that a user's model meets. The rule of `index.py` confirms each."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case, Node
from onnxfuzz.case.processors import on_arm
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.kernels.dtypes import BOOL, FORMATS, LIMITS
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.verdict import Culprit, Verdict, WrongNode
from onnxfuzz.triage.catalogue import Record, records
from onnxfuzz.triage.cause import Kind
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.index import Known, remainder
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.memory import Memory
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.regions import is_minimised_whole
from onnxfuzz.triage.sites import Group, ModelOutline
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.wording import family, message_of, says_the_same

_NEEDS_ODD_VALUES = (Kind.INVALID, Kind.HAZARD, Kind.SPECIAL, Kind.EXTREME, Kind.LOSSLESS)
_MOST_CAUSES = 4
_ENOUGH_ELEMENTS, _MOST_DRAWS = 64, 6
"""Tiny operands get several draws of other values, because a few values may hide a bug by chance."""
_SPREAD = 3
"""The standard deviation of the other values."""


class Met(NamedTuple):
    record: Record
    node: Culprit
    own_values: bool
    """False if the node is right on the operands that it has in the model, and wrong on others."""


def bugs_met(engine: Engine, case: Case, verdict: Verdict, wrong: Sequence[WrongNode]) -> list[Met]:
    """Return the published bugs that the model meets, each once, at the first node where it was confirmed.

    `verdict` and `wrong` are the judge's results for the model.
    """
    published = records(engine.name)
    if not published or verdict.kind in ("unsupported", "rejected"):
        return []
    with tempfile.TemporaryDirectory(prefix="onnxfuzz-") as empty, np.errstate(all="ignore"):
        search = _Search(engine, case, verdict, published, Store(Path(empty)))
        search.explain_failure(wrong)
        search.try_sites({name for one in wrong if not one.trade for name in one.tensors})
    return sorted(search.met.values(), key=lambda met: (not met.own_values, met.node.index))


class _Search:
    def __init__(
        self, engine: Engine, case: Case, verdict: Verdict, published: Sequence[Record], store: Store
    ) -> None:
        self.engine, self.case, self.verdict, self.store = engine, case, verdict, store
        self.records = {record.finding.id: record for record in published}
        self.runs = not verdict.is_finding or verdict.kind == "mismatch"
        self.met: dict[str, Met] = {}

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.store, self.engine)

    def explain_failure(self, wrong: Sequence[WrongNode]) -> None:
        """Look up each trade, the first wrong region, and a small model that fails as a whole."""
        arm = on_arm(self.case.options.cpu)
        here = (record for record in self.records.values() if arm or not record.finding.needs_arm)
        trades = {record.finding.trade: record for record in here if record.finding.trade}
        for one in wrong:
            if record := trades.get(one.trade):
                self.met.setdefault(record.finding.id, Met(record, one.node, True))
        if (region := self.verdict.region) and (first := self.verdict.node) and not self.verdict.trade:
            self._look_up(self._experiment(Example(region, evaluate(region))), lambda nodes: first)
        if self.verdict.is_finding and is_minimised_whole(self.case):
            whole = self._experiment(Example(self.case, evaluate(self.case))).restated()
            self._look_up(
                whole, partial(_first_among, self.case.graph.nodes, range(len(self.case.graph.nodes)))
            )

    def try_sites(self, wrong: set[str]) -> None:
        """Run each group of nodes that has the structure of a published cause.

        Of groups that are alike, as a model's layers are, only the first is run, and any that produces one of
        the `wrong` tensors.
        """
        ops = {node.key for node in self.case.graph.all_nodes()}
        open_ = [(known, match) for known, match in self._open(bool(wrong)) if any(map(match.involves, ops))]
        if not open_:
            return
        sites, seen = ModelOutline(self.engine, self.case, runs=self.runs), set()
        groups: set[Group] = set()
        for known, match in open_:
            for group in sites.groups(match):
                suspect = any(not wrong.isdisjoint(sites.nodes[index].outputs) for index in group)
                if (odd := _needs_odd_values(known)) and self.runs and not suspect:
                    continue
                key = group if odd or suspect else sites.structure(group)
                if key not in seen:
                    seen.add(key)
                    groups.add(group)
        for editor in sites.cut_out(sorted(groups)):
            if found := self._failure(editor):
                self._look_up(
                    found[0], partial(_first_among, sites.nodes, sites.origins), own_values=found[1]
                )

    def _open(self, has_wrong_nodes: bool) -> Iterator[tuple[Known, Match]]:
        """Yield the causes that the model may still meet.

        If the model runs, it meets no error or crash. Causes that need unusual values are skipped unless a
        node is wrong, because the judge has already seen every such value in the model.
        """
        said = message_of(self.verdict)
        for finding in (record.finding for record in self.records.values()):
            for known in (Known(finding, cause) for cause in finding.causes if not cause.trade):
                wrong = family(known.cause.symptom).startswith(("wrong", "input overwritten"))
                wrong &= has_wrong_nodes or not _needs_odd_values(known)
                if finding.id not in self.met and (wrong or not self.runs):
                    yield known, Match(known.cause, says_the_same(said, known.cause.site.message))

    def _failure(self, editor: Editor) -> tuple[Experiment, bool] | None:
        """Return how a group fails, and whether that was with its own operands.

        Return None if it does not fail.
        """
        tensors, rng = editor.tensors, np.random.default_rng(0)
        own = self._experiment(editor.seal()) if self.verdict.is_finding else None
        if own and own.fails:
            # If the whole model runs, an error here comes from cutting the group out, which can make a shape
            # known.
            return (own, True) if own.verdict.kind == "mismatch" or not self.runs else None
        data = sorted(editor.fed.intersection(tensors) - steering(editor.nodes))
        size = sum(tensors[name].size for name in data)
        for _ in range(size and min(math.ceil(_ENOUGH_ELEMENTS / size), _MOST_DRAWS)):
            editor.tensors = tensors | {name: _other_values(tensors[name], rng) for name in data}
            example = editor.seal()
            sound = not (example.expected.invalid or example.expected.hazards)
            if sound and (other := self._experiment(example)).verdict.kind == "mismatch":
                editor.tensors = tensors
                return None if (own or self._experiment(editor.seal())).fails else (other, False)
        return None

    def _look_up(
        self, start: Experiment, locate: Callable[[list[Node]], Culprit], *, own_values: bool = True
    ) -> None:
        """Record each published cause of a failure. `locate` maps suspect nodes to a node of the model."""
        failure: Experiment | None = start
        for _ in range(_MOST_CAUSES):
            if failure is None or not failure.fails:
                return
            if (known := self.memory.find(failure, partial(self._is_here, failure=failure))) is None:
                return
            record, before = self.records[known.finding.id], self.met.get(known.finding.id)
            if (own_values and not (before and before.own_values)) or not (before or record.private):
                self.met[known.finding.id] = Met(record, locate(_suspects(known, failure)), own_values)
            failure = remainder(failure, known.cause)

    def _experiment(self, example: Example) -> Experiment:
        probe = Probe(self.engine, example.case)
        probe.hanging = self.verdict.kind == "hang"
        return Experiment(probe, example)

    def _is_here(self, finding: Finding, failure: Experiment) -> bool:
        """Whether this release has the bug: its own case still fails, at the same place as `failure`."""
        memory = self.memory
        if finding.trade or memory.case_of(finding) is None:
            return True
        return memory.fails_here(finding) and not memory.may_hide(finding, failure)


def _suspects(known: Known, failure: Experiment) -> list[Node]:
    """Return the nodes of a failure, starting with those most likely to have the cause."""
    match, facts = Match(known.cause, said=True), failure.facts
    triggers = [fact.at for c in known.cause.trigger if c.op for fact in match.finder(c)(facts)]
    judged = [failure.verdict.node.index] if failure.verdict.node else []
    likely = (*match.nodes(facts), *triggers, *match.site_nodes(facts), *range(len(facts.nodes)))
    own_first = sorted(likely, key=lambda index: facts.nodes[index].key not in known.cause.site.ops)
    return [facts.nodes[index] for index in (*judged, *own_first)]


def _first_among(nodes: Sequence[Node], origins: Sequence[int], suspects: list[Node]) -> Culprit:
    """Find the first suspect in the model. A node keeps its result names unless an edit has replaced it."""
    places = {node.outputs: index for index, node in enumerate(nodes)}
    index = next((places[node.outputs] for node in suspects if node.outputs in places), 0)
    return Culprit(nodes[index].name, nodes[index].op, origins[index])


def _needs_odd_values(known: Known) -> bool:
    return any(condition.kind in _NEEDS_ODD_VALUES for condition in known.cause.trigger)


def _other_values(like: Array, rng: np.random.Generator) -> Array:
    """Draw ordinary values with the type and shape of `like`."""
    drawn = np.asarray(rng.standard_normal(like.shape) * _SPREAD)
    if like.dtype == BOOL:
        return np.asarray(drawn > 0)
    if like.dtype in LIMITS:
        # Round away from zero, because the value may be a divisor.
        whole = np.copysign(np.ceil(np.abs(drawn)), drawn)
        return np.asarray(whole if LIMITS[like.dtype][0] else np.abs(whole)).astype(like.dtype)
    return drawn.astype(like.dtype) if like.dtype in FORMATS else like
