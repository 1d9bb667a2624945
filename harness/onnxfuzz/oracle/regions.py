"""Judging a model region by region, each from the engine's own operands, so that errors never pile up."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from onnxfuzz.case.model import Array, Case, reads, walk
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.trades import is_trade
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.ops.nesting import edited, functions_used
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.agreement import agreement, draws_at_random
from onnxfuzz.oracle.compare import identical
from onnxfuzz.oracle.cutting import Cutter, Region, windows
from onnxfuzz.oracle.exposing import LOOPS, Exposer, NotExposed, Recorded, is_finite
from onnxfuzz.oracle.outcomes import judge_part
from onnxfuzz.oracle.passes import passed, under
from onnxfuzz.oracle.trades import regions_of, trades_of
from onnxfuzz.oracle.trips import by_trips
from onnxfuzz.oracle.verdict import Culprit, Share, Verdict

Progress = Callable[[int, int], None]
"""Told how many regions are done, and how many there are."""

_WINDOW_BYTES = 48 << 20
"""Of the tensors that one run shows. A model with more weights than this shows as much as those."""
_NAMED = 3
"""How many loose nodes are named for each reason."""


def by_regions(
    engine: Engine, case: Case, plain: Returned, known: Mapping[str, Bounds], progress: Progress | None = None
) -> Verdict:
    """The verdict on `plain`, which is the engine's result for the case. Raises `NotExposed`."""
    survey = _Survey(engine, case, plain, known, progress)
    with regions_of(survey.case):
        return survey.verdict()


def distinct_regions(engine: Engine, case: Case) -> Iterator[Case]:
    """A model's regions with their real operands, one for each combination of operators, dtypes and ranks."""
    exposer = Exposer(engine, case, {})
    cutter, seen = Cutter(exposer.case.graph), set()
    regions = cutter.regions(exposer.showable(fused=True), [port.name for port in case.graph.outputs])
    for window in windows(regions, exposer.bytes_of, _window_bytes(exposer.case)):
        values = exposer.show(name for region in window for name in region.tensors)
        for region in window:
            part = cutter.cut_out(region, values, case)
            kind = (*(node.key for node in part.graph.nodes), *((x.dtype, x.ndim) for x in part.feeds))
            if kind not in seen:
                seen.add(kind)
                yield part


def _window_bytes(case: Case) -> int:
    return max(_WINDOW_BYTES, sum(values.nbytes for values in case.graph.constants.values()))


def _judge_trip(trip: Recorded) -> Verdict:
    with regions_of(trip.case):
        return _Survey(trip.engine, trip.case, Returned(trip.outputs), {}, exposer=trip).verdict()


class _Wrong(NamedTuple):
    """The first region outside its bounds."""

    nodes: Sequence[int]
    """Its operators: one, or those that go wrong only when they are fused."""
    verdict: Verdict
    part: Case | None
    """The region as a model of its own, if that fails too."""


class _Survey:
    def __init__(
        self,
        engine: Engine,
        case: Case,
        plain: Returned,
        known: Mapping[str, Bounds],
        progress: Progress | None = None,
        exposer: Exposer | None = None,
    ) -> None:
        self.engine, self.original, self.plain, self.progress = engine, case, plain, progress
        self.known, self.exposer = known, exposer or Exposer(engine, case, known)
        self.case = self.exposer.case
        self.nodes = self.case.graph.nodes
        self.ends = [port.name for port in case.graph.outputs]
        self.cutter = Cutter(self.case.graph)
        self.verdicts: dict[int, Verdict] = {}
        """Per node, that of the tightest region that it is in."""
        self.bounded: set[int] = set()
        """The nodes whose results had bounds, whether or not those were tight."""
        self.values: dict[str, Array] = {}
        """The tensors of the latest run."""
        self.other_outputs: list[Array] | None = None
        """The model's outputs in an exposed run, if they were not bit for bit those of the plain one."""
        self.not_finite: set[str] = set()
        """The tensors of the exposed runs that held NaN or infinity."""

    def verdict(self) -> Verdict:
        if (wrong := self._first_wrong(fused=True)) is not None:
            return self._failure(wrong)
        verdict = self._summary(tightness.mean([verdict.share for verdict in self.verdicts.values()]))
        agreed = self._with_plain_run()
        return replace(agreed, share=verdict.share) if agreed and agreed.is_finding else agreed or verdict

    def _operators(self, region: Region) -> list[int]:
        return [i for i in region.nodes if self.nodes[i].key != "Constant"] or list(region.nodes)

    def _first_wrong(self, fused: bool) -> _Wrong | None:
        """A trade that loses too much counts only if nothing else is wrong, so that it hides no bug."""
        shown = self.exposer.showable(fused)
        traded: _Wrong | None = None
        wrong: _Wrong | None
        regions, done = self.cutter.regions(shown, self.ends), 0
        for window in windows(regions, self.exposer.bytes_of, _window_bytes(self.case)):
            self._fetch([name for region in window for name in region.tensors])
            for region in window:
                verdict = self._judge(region, shown)
                if verdict.is_finding:
                    wrong = traded if traded and verdict.trade else self._narrowed(region, verdict)
                else:
                    for index in region.nodes:
                        self._note(index, replace(verdict, outcome=None, expected=None))
                    if verdict.expected is not None:
                        self.bounded.update(region.nodes)
                    wrong = (
                        self._split(region, verdict) if fused and self._hides_nodes(region, verdict) else None
                    )
                if wrong is not None and not wrong.verdict.trade:
                    return wrong
                traded = traded or wrong
                done += 1
                if self.progress is not None:
                    self.progress(done, len(regions))
        return traded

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

    def _node_by_node(self, region: Region) -> "tuple[_Survey | None, _Wrong | None]":
        """Survey a fused region as a model of its own, with every result shown."""
        try:
            inner = _Survey(self.engine, *self._cut_out(region), self.known)
            wrong = inner._first_wrong(fused=False)
        except NotExposed:
            return None, None
        places = [region.nodes[origin] for origin in inner.exposer.origins]
        return inner, wrong and wrong._replace(nodes=list(dict.fromkeys(places[i] for i in wrong.nodes)))

    def _split(self, region: Region, loose: Verdict) -> _Wrong | None:
        """A loose region is as well judged as its nodes are, if they give what the fused kernel gave."""
        inner, wrong = self._node_by_node(region)
        if inner is None or wrong is not None:
            return wrong
        agreed = inner._with_plain_run()
        if agreed is None:
            # A branch has several nodes in the place of one, which is as well judged as the loosest.
            loosest_last = sorted(inner.verdicts.items(), key=lambda item: item[1].share, reverse=True)
            for origin, verdict in {inner.exposer.origins[i]: one for i, one in loosest_last}.items():
                self._note(region.nodes[origin], verdict)
        elif agreed.is_finding and not loose.readings:
            return _Wrong(self._operators(region), agreed, inner.original)
        return None

    def _fetch(self, names: Sequence[str]) -> None:
        self.values = self.original.tensors() | dict(zip(self.ends, self.plain.outputs, strict=True))
        if not self.values.keys() >= set(names):
            self.values = self.exposer.show(names)
            if not identical(self.exposer.outputs, self.plain.outputs):
                self.other_outputs = self.exposer.outputs
            self.not_finite.update(name for name in names if not is_finite(self.values[name]))

    def _judge_loop(self, part: Case, outcome: Returned) -> Verdict:
        """Trip by trip, or by the bounds that flow through all trips where that proves more."""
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
        # No earlier node explains a region that is also wrong as a model of its own.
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
        """Loose bounds count too, since the engine may have used any value in them."""
        maker = self.cutter.makers[name]
        return maker in self.bounded and self.nodes[maker].key not in (*STEPWISE, *LOOPS)

    def _cut_out(self, region: Region) -> tuple[Case, Returned]:
        part = self.cutter.cut_out(region, self.values, self.case)
        return part, Returned([self.values[name] for name in region.results])

    def _against_optimiser_off(self, region: Region) -> Verdict | None:
        """The mismatch, if any, of a fused region that our kernels cannot bound. Agreement proves nothing."""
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

    def _narrowed(self, region: Region, verdict: Verdict) -> _Wrong:
        """Run a wrong region on its own, and then node by node."""
        part, operators = self._cut_out(region)[0], self._operators(region)
        if verdict.region is not None:
            return _Wrong(operators, verdict, verdict.region)
        if self._is_whole(region):
            return _Wrong(operators, verdict, None)
        if len(operators) > 1 and (wrong := self._node_by_node(region)[1]):
            return wrong
        outcome = self.engine.run(part)
        if self.nodes[operators[-1]].key in LOOPS and isinstance(outcome, Returned):
            return _Wrong(operators, verdict, part if self._judge_loop(part, outcome).is_finding else None)
        alone = judge_part(self.engine, part, outcome)
        return _Wrong(operators, verdict, part if alone.is_finding or alone.expected is None else None)

    def _is_whole(self, region: Region) -> bool:
        return self.case is self.original and len(self.nodes) == 1 and list(region.results) == self.ends

    def _failure(self, wrong: _Wrong) -> Verdict:
        culprit = self._culprit(wrong.nodes[-1])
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
        )

    def _culprit(self, index: int) -> Culprit:
        return Culprit(self.nodes[index].name, self.nodes[index].op, self.exposer.origins[index])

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
        return ", ".join(str(self._culprit(index)) for index in nodes[:_NAMED]) + more

    def _with_plain_run(self) -> Verdict | None:
        """None if it agrees with the exposed runs, which reuse buffers differently and may lack a fusion."""
        if self.other_outputs is None:
            return None
        behind = [self._nodes_behind(name) for name in self.ends]
        repeatable = [not self._draws_at_random(nodes) for nodes in behind]
        if self._agreement_of(repeatable).kind == "ok":
            return None
        outputs = zip(self.ends, self.plain.outputs, behind, repeatable, strict=True)
        agreed = self._agreement_of(
            [same and self._is_steady(name, x, nodes) for name, x, nodes, same in outputs]
        )
        if agreed.is_finding:
            detail = f"each node is right when its result is an output, but not otherwise: {agreed.detail}"
            return replace(agreed, detail=detail)
        why = "the results change when the intermediate tensors are outputs, as rounding may explain"
        return Verdict("unchecked", why, outcome=self.plain)

    def _agreement_of(self, compared: Sequence[bool]) -> Verdict:
        """The plain run against the exposed one, in those outputs alone."""
        assert self.other_outputs is not None
        pairs = zip(self.other_outputs, self.plain.outputs, compared, strict=True)
        reference = [exposed if wanted else plain for exposed, plain, wanted in pairs]
        return agreement(self.engine, self.original, reference, self.plain)

    def _nodes_behind(self, name: str) -> Sequence[int]:
        return self.cutter.region(self.cutter.makers[name], ()).nodes if name in self.cutter.makers else ()

    def _draws_at_random(self, places: Sequence[int]) -> bool:
        graph, nodes = self.case.graph, tuple([self.nodes[index] for index in places])
        return draws_at_random(edited(graph, nodes=nodes, functions=functions_used(nodes, graph)))

    def _is_steady(self, name: str, values: Array, behind: Sequence[int]) -> bool:
        """Whether rounding can move an output only a little: no step, overflow or hazard leads up to it."""
        bounds = self.known.get(name)
        if bounds is not None and bounds.dtype in LIMITS and bounds.undefined.any():
            return False
        # A fused kernel may overflow elsewhere than its nodes do. Whether it may is for its bounds to say.
        tensors = {n for index in behind for n in (*reads(self.nodes[index]), *self.nodes[index].outputs)}
        return is_finite(values) and self.not_finite.isdisjoint(tensors) and self.exposer.is_smooth(behind)
