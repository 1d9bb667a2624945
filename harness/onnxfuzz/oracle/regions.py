"""Judging a model region by region, each from the engine's own operands, so that errors never pile up."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from onnxfuzz.case.model import Array, Case, walk
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.trades import is_trade
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT16, FORMATS
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.agreement import agreement, draws_at_random
from onnxfuzz.oracle.cutting import Cutter, Region, windows
from onnxfuzz.oracle.exposing import LOOPS, Exposer, NotExposed, Recorded
from onnxfuzz.oracle.not_finite import Trail
from onnxfuzz.oracle.outcomes import judge_part
from onnxfuzz.oracle.passes import passed, under
from onnxfuzz.oracle.plain_run import PlainRun
from onnxfuzz.oracle.trades import regions_of, trades_of
from onnxfuzz.oracle.trips import by_trips
from onnxfuzz.oracle.verdict import WHOLE, Share, Verdict, WrongNode

Progress = Callable[[int, int], None]
"""A callback that is given how many regions are done, and how many there are."""

_WINDOW_BYTES = 48 << 20
"""The most bytes of tensors that one run shows, or the size of the model's weights if that is larger."""
_NAMED = 3
"""How many loose nodes are named for each reason."""


@dataclass
class Ledger:
    """Collects the results of every region. Without a ledger, the judge stops at the first wrong node."""

    wrong: list[WrongNode] = field(default_factory=list)
    shares: dict[int, Share] = field(default_factory=dict)
    """The share of each node of the graph that was walked, in which branches and functions are inlined."""
    origins: Sequence[int] = ()
    """For each node of that graph, its index in the user's graph."""
    trail: Trail | None = None


def by_regions(
    engine: Engine,
    case: Case,
    plain: Returned,
    known: Mapping[str, Bounds],
    progress: Progress | None = None,
    ledger: Ledger | None = None,
) -> Verdict:
    """Judge `plain`, the engine's result for the case, region by region. Raises `NotExposed`."""
    walker = _Walker(engine, case, plain, known, progress, thorough=ledger is not None)
    with regions_of(walker.case):
        return walker.verdict() if ledger is None else walker.verdict_into(ledger)


def distinct_regions(engine: Engine, case: Case) -> Iterator[Case]:
    """A model's regions on real operands, one for each set of operators, attributes, dtypes and ranks."""
    exposer = Exposer(engine, case, {})
    cutter, seen = Cutter(exposer.case.graph), set()
    regions = cutter.regions(exposer.showable(fused=True), [port.name for port in case.graph.outputs])
    for window in windows(regions, exposer.bytes_of, _window_bytes(exposer.case)):
        values = exposer.show(name for region in window for name in region.tensors)
        for region in window:
            part = cutter.cut_out(region, values, case)
            calls = ((node.key, repr(node.attrs)) for node in part.graph.nodes if node.key != "Constant")
            kind = (*calls, *((x.dtype, x.ndim) for x in part.feeds))
            if kind not in seen:
                seen.add(kind)
                yield part


def _window_bytes(case: Case) -> int:
    return max(_WINDOW_BYTES, sum(values.nbytes for values in case.graph.constants.values()))


def _judge_trip(trip: Recorded) -> Verdict:
    with regions_of(trip.case):
        return _Walker(trip.engine, trip.case, Returned(trip.outputs), {}, exposer=trip).verdict()


class _Wrong(NamedTuple):
    """A region outside its bounds."""

    nodes: Sequence[int]
    """The wrong node, or the nodes that go wrong only when they are fused."""
    verdict: Verdict
    part: Case | None
    """The region as a model of its own, if that fails too."""


class _Walker:
    def __init__(
        self,
        engine: Engine,
        case: Case,
        plain: Returned,
        known: Mapping[str, Bounds],
        progress: Progress | None = None,
        exposer: Exposer | None = None,
        thorough: bool = False,
    ) -> None:
        self.engine, self.original, self.plain, self.progress = engine, case, plain, progress
        self.known, self.exposer = known, exposer or Exposer(engine, case, known)
        self.case = self.exposer.case
        self.nodes = self.case.graph.nodes
        self.ends = [port.name for port in case.graph.outputs]
        self.cutter = Cutter(self.case.graph)
        self.verdicts: dict[int, Verdict] = {}
        """For each node, the verdict of the tightest region that it is in."""
        self.bounded: set[int] = set()
        """The nodes whose results had bounds, whether or not those were tight."""
        self.values: dict[str, Array] = {}
        """The tensors of the latest run."""
        self.plain_run = PlainRun(case, plain, known, self.exposer, self.cutter, partial(by_regions, engine))
        self.thorough = thorough
        """Whether to go on past a wrong node."""
        self.trail: Trail | None = None

    def verdict(self) -> Verdict:
        return self._concluded(self._wrong(fused=True))

    def verdict_into(self, ledger: Ledger) -> Verdict:
        self.trail = Trail(self.engine, self.exposer, self.cutter)
        found = self._wrong(fused=True)
        # A node that the optimiser hides can lie in several regions.
        by_last = {wrong.nodes[-1]: wrong for wrong in reversed(found)}
        for last, wrong in sorted(by_last.items()):
            culprits, verdict = tuple(map(self.exposer.culprit, wrong.nodes)), wrong.verdict
            tensors = tuple(filter(None, self.nodes[last].outputs))
            ledger.wrong.append(
                WrongNode(culprits[-1], culprits[:-1], tensors, verdict.error, verdict.detail, verdict.trade)
            )
        ledger.shares = {index: verdict.share for index, verdict in self.verdicts.items()}
        ledger.origins, ledger.trail = self.exposer.origins, self.trail
        return self._concluded(found)

    def _concluded(self, found: Sequence[_Wrong]) -> Verdict:
        """Return the overall verdict.

        A lossy trade is reported only if nothing else is wrong, to hide no bug.
        """
        if found:
            return self._failure(min(found, key=lambda wrong: bool(wrong.verdict.trade)))
        verdict = self._summary(tightness.mean([verdict.share for verdict in self.verdicts.values()]))
        agreed = self.plain_run.disagreement()
        return replace(agreed, share=verdict.share) if agreed and agreed.is_finding else agreed or verdict

    def _operators(self, region: Region) -> list[int]:
        return [i for i in region.nodes if self.nodes[i].key != "Constant"] or list(region.nodes)

    def _wrong(self, fused: bool) -> list[_Wrong]:
        """Return the wrong regions in order. Unless `thorough`, stop at the first that no trade explains."""
        shown, found = self.exposer.showable(fused), list[_Wrong]()
        regions = self.cutter.regions(shown, self.ends)
        try:
            for done, region in enumerate(self._fetched(regions), 1):
                if self.trail is not None:
                    self.trail.follow(region, self.values)
                new = self._wrong_in(region, shown, fused, again=bool(found))
                # Only the first bug and the first trade keep their tensors, so that memory stays flat.
                for wrong in new:
                    first = all(bool(one.verdict.trade) != bool(wrong.verdict.trade) for one in found)
                    bare = replace(wrong.verdict, outcome=None, expected=None, region=None)
                    found.append(wrong if first else _Wrong(wrong.nodes, bare, None))
                if not self.thorough and any(not wrong.verdict.trade for wrong in new):
                    break
                if self.progress is not None:
                    self.progress(done, len(regions))
        except NotExposed:
            if all(wrong.verdict.trade for wrong in found):
                raise
        return found

    def _fetched(self, regions: Sequence[Region]) -> Iterator[Region]:
        """Yield each region, having first fetched its tensors into `values`."""
        for window in windows(regions, self.exposer.bytes_of, _window_bytes(self.case)):
            self._fetch([name for region in window for name in region.tensors])
            yield from window

    def _wrong_in(self, region: Region, shown: Collection[str], fused: bool, again: bool) -> list[_Wrong]:
        verdict = self._judge(region, shown)
        if verdict.is_finding:
            found = [] if again and verdict.trade and not self.thorough else self._narrowed(region, verdict)
        else:
            for index in region.nodes:
                self._note(index, replace(verdict, outcome=None, expected=None))
            if verdict.expected is not None:
                self.bounded.update(region.nodes)
            found = self._split(region, verdict) if fused and self._hides_nodes(region, verdict) else []
        if found and self.thorough:
            # These nodes count as judged. No later region is bounded through them, or it would seem wrong
            # too.
            self.verdicts.update(dict.fromkeys(region.nodes, passed(WHOLE)))
            if not all(wrong.verdict.trade for wrong in found):
                self.bounded.difference_update(region.nodes)
        return found

    def _hides_nodes(self, region: Region, verdict: Verdict) -> bool:
        """Whether a region is worth judging node by node. An If is a region only inside a loop."""
        last = self.nodes[region.nodes[-1]]
        if last.key == "If":
            return verdict.kind != "ok" or any(node.key in LOOPS for node in walk([last]))
        return verdict.kind != "ok" and len(self._operators(region)) > 1

    def _note(self, index: int, verdict: Verdict) -> None:
        if verdict.judged > 0:
            self.bounded.add(index)
        if index not in self.verdicts or self.verdicts[index].share <= verdict.share:
            self.verdicts[index] = verdict

    def _node_by_node(self, region: Region) -> "tuple[_Walker | None, list[_Wrong]]":
        """Walk a fused region as a model of its own, with every result shown."""
        try:
            inner = _Walker(self.engine, *self._cut_out(region), self.known, thorough=self.thorough)
            found = inner._wrong(fused=False)
        except NotExposed:
            return None, []
        places = [region.nodes[origin] for origin in inner.exposer.origins]
        return inner, [one._replace(nodes=list(dict.fromkeys(places[i] for i in one.nodes))) for one in found]

    def _split(self, region: Region, loose: Verdict) -> list[_Wrong]:
        """Judge a loose fused region node by node.

        That counts if the nodes give what the fused kernel gave.
        """
        inner, found = self._node_by_node(region)
        if inner is None or found:
            return found
        agreed = inner.plain_run.disagreement()
        if agreed is None:
            # An If is replaced by its branch's nodes, and gets the verdict of the loosest.
            loosest_last = sorted(inner.verdicts.items(), key=lambda item: item[1].share, reverse=True)
            for origin, verdict in {inner.exposer.origins[i]: one for i, one in loosest_last}.items():
                self._note(region.nodes[origin], verdict)
        elif agreed.is_finding and not loose.readings and not self._underflow_explains(region):
            return [_Wrong(self._operators(region), agreed, inner.original)]
        return []

    def _underflow_explains(self, region: Region) -> bool:
        """Whether a computed float16 operand may have underflowed, and the region is right on its own.

        The engine may have used the float32 value, of which the operand that it shows keeps few digits.
        """
        computed = [self.values[name] for name in region.operands if name in self.cutter.makers]
        if not any(
            x.dtype == FLOAT16 and (abs(x) < FORMATS[FLOAT16].smallest_normal).any() for x in computed
        ):
            return False
        part = self._cut_out(region)[0]
        alone = self.engine.run(part)
        return isinstance(alone, Returned) and not by_regions(self.engine, part, alone, {}).is_finding

    def _fetch(self, names: Sequence[str]) -> None:
        self.values = self.original.tensors() | dict(zip(self.ends, self.plain.outputs, strict=True))
        if not self.values.keys() >= set(names):
            self.values = self.exposer.show(names)
            self.plain_run.note({name: self.values[name] for name in names})

    def _judge_loop(self, part: Case, outcome: Returned) -> Verdict:
        """Judge a loop trip by trip, or by bounds propagated through all trips where that proves more."""
        stepwise = by_trips(self.engine, part, outcome, _judge_trip)
        if stepwise is not None and (stepwise.is_finding or stepwise.kind == "ok"):
            return stepwise
        flowing = judge_part(self.engine, part, outcome)
        return (
            flowing if stepwise is None or flowing.is_finding or flowing.share > stepwise.share else stepwise
        )

    def _judge(self, region: Region, shown: Collection[str]) -> Verdict:
        if self.nodes[region.nodes[-1]].key in LOOPS:
            return self._judge_loop(*self._cut_out(region))
        verdict = judge_part(self.engine, *self._cut_out(region))
        if verdict.expected is None and not verdict.is_finding:
            return self._against_optimiser_off(region) or verdict
        computed = [name for name in region.operands if name in self.cutter.makers]
        if verdict.symptom not in ("wrong value", "wrong shape") or not (
            computed or self.nodes[region.nodes[-1]].key in STEPWISE
        ):
            return verdict
        # If the region is also wrong as a model of its own, no earlier node can explain the error.
        part = self._cut_out(region)[0]
        alone = judge_part(self.engine, part, self.engine.run(part), inexact=())
        if alone.kind == "mismatch" and not alone.trade:
            return verdict
        # The engine need not have used the very operands that it shows: it may keep them in a wider type,
        # or regroup the arithmetic of two regions. So bound them from one region further back.
        through = list(filter(self._has_bounds, computed))
        again = self._judge_through(region, shown, through)
        # A node that needs exact operands, such as a Unique, has no bounds then. Only floats are rounded.
        rounded = alone.kind == "ok" and any(self.values[name].dtype in FORMATS for name in computed)
        if not again.is_finding and (again.expected is not None or rounded):
            return again
        # A trade is recognised by the conversions that lead up to a node, however far back they lie.
        leading_up = trades_of(self.engine.adapter, self.case).leading_up
        further = [name for name in leading_up(self.case, region.nodes) if name in shown]
        if not set(through).issuperset(further):
            furthest = self._judge_through(region, shown, through + further)
            if furthest.trade or (not furthest.is_finding and any(map(is_trade, furthest.readings))):
                return furthest
        return again if again.trade else verdict

    def _judge_through(self, region: Region, shown: Collection[str], through: Collection[str]) -> Verdict:
        wider = self.cutter.region(region.nodes[-1], shown, through)
        if not self.values.keys() >= set(wider.tensors):
            self._fetch([*self.values, *wider.tensors])
        return judge_part(self.engine, *self._cut_out(wider), inexact=self.cutter.makers)

    def _has_bounds(self, name: str) -> bool:
        """Whether the node that makes a tensor had bounds.

        Loose ones count, as the engine may use any value in them.
        """
        maker = self.cutter.makers[name]
        return maker in self.bounded and self.nodes[maker].key not in (*STEPWISE, *LOOPS)

    def _cut_out(self, region: Region) -> tuple[Case, Returned]:
        part = self.cutter.cut_out(region, self.values, self.case)
        return part, Returned([self.values[name] for name in region.results])

    def _against_optimiser_off(self, region: Region) -> Verdict | None:
        """Compare a fused region that our kernels cannot bound with an unoptimised run of it.

        Return the mismatch, or None if they agree, since agreement proves nothing.
        """
        part, outcome = self._cut_out(region)
        optimised = part.options.optimise and self.engine.support.optimiser
        if not optimised or len(self._operators(region)) < 2 or not self.exposer.is_smooth(region.nodes):
            return None
        part = part._replace(options=part.options._replace(optimise=False))
        reference = self.engine.run(part)
        if not isinstance(reference, Returned) or draws_at_random(part.graph):
            return None
        verdict = agreement(self.engine, part, reference.outputs, outcome)
        return (
            replace(verdict, detail=f"against the optimiser off: {verdict.detail}")
            if verdict.is_finding
            else None
        )

    def _narrowed(self, region: Region, verdict: Verdict) -> list[_Wrong]:
        """Narrow down a wrong region, by running it node by node and as a model of its own."""
        part, operators = self._cut_out(region)[0], self._operators(region)
        if verdict.region is not None or self._is_whole(region):
            return [_Wrong(operators, verdict, verdict.region)]
        if len(operators) > 1 and (found := self._node_by_node(region)[1]):
            return found
        outcome = self.engine.run(part)
        if self.nodes[operators[-1]].key in LOOPS and isinstance(outcome, Returned):
            fails = self._judge_loop(part, outcome).is_finding
        else:
            alone = judge_part(self.engine, part, outcome)
            fails = alone.is_finding or alone.expected is None
        return [_Wrong(operators, verdict, part if fails else None)]

    def _is_whole(self, region: Region) -> bool:
        return self.case is self.original and len(self.nodes) == 1 and list(region.results) == self.ends

    def _failure(self, wrong: _Wrong) -> Verdict:
        culprit = self.exposer.culprit(wrong.nodes[-1])
        share = tightness.mean([verdict.share for verdict in self.verdicts.values()] or [wrong.verdict.share])
        if wrong.part is None and self.case is self.original and len(self.nodes) == 1:
            return replace(wrong.verdict, node=culprit)
        fused = (
            f", fused as {'+'.join(self.nodes[i].op for i in wrong.nodes)}" if len(wrong.nodes) > 1 else ""
        )
        detail = f"{culprit}{fused}: {wrong.verdict.detail}"
        return Verdict(
            "mismatch",
            detail,
            wrong.verdict.symptom,
            outcome=self.plain,
            share=share,
            node=culprit,
            region=wrong.part,
            trade=wrong.verdict.trade,
            error=wrong.verdict.error,
        )

    def _summary(self, share: Share) -> Verdict:
        loose: dict[str, list[int]] = defaultdict(list)
        for index, verdict in sorted(self.verdicts.items()):
            if verdict.kind != "ok" and self.nodes[index].key != "Constant":
                loose[verdict.detail.partition("; under the reading")[0]].append(index)
        verdict = passed(share, self.plain)
        detail = "; ".join(f"{self._listed(nodes)}: {why}" for why, nodes in loose.items()) or verdict.detail
        readings = frozenset(name for one in self.verdicts.values() for name in one.readings)
        return under(replace(verdict, detail=detail), readings)

    def _listed(self, nodes: Sequence[int]) -> str:
        more = f" and {len(nodes) - _NAMED} more" if len(nodes) > _NAMED else ""
        return ", ".join(str(self.exposer.culprit(index)) for index in nodes[:_NAMED]) + more
