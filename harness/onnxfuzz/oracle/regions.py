"""Judging a model region by region, each from the engine's own operands, so that errors never pile up."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.ops.lossy import is_lossy, leading_up
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.agreement import agreement, draws_at_random
from onnxfuzz.oracle.compare import identical
from onnxfuzz.oracle.cutting import Cutter, Region, windows
from onnxfuzz.oracle.exposing import Exposer, NotExposed
from onnxfuzz.oracle.outcomes import judge_part
from onnxfuzz.oracle.passes import passed, under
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
    return _Survey(engine, case, plain, known, progress).verdict()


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


def _finite(tensors: Iterable[Array]) -> bool:
    return all(np.isfinite(x).all() for x in tensors if x.dtype in FORMATS)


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
    ) -> None:
        self.engine, self.original, self.plain, self.progress = engine, case, plain, progress
        self.known, self.exposer = known, Exposer(engine, case, known)
        self.case = self.exposer.case
        self.nodes = self.case.graph.nodes
        self.ends = [port.name for port in case.graph.outputs]
        self.cutter = Cutter(self.case.graph)
        self.verdicts: dict[int, Verdict] = {}
        """Per node, that of the tightest region that it is in."""
        self.values: dict[str, Array] = {}
        """The tensors of the latest run."""
        self.other_outputs: list[Array] | None = None
        """The model's outputs in an exposed run, if they were not bit for bit those of the plain one."""
        self.finite = True
        """Whether all the tensors of the exposed runs were."""

    def verdict(self) -> Verdict:
        if (wrong := self._first_wrong(fused=True)) is not None:
            return self._failure(wrong)
        verdict = self._summary(tightness.mean([verdict.share for verdict in self.verdicts.values()]))
        agreed = self._with_plain_run()
        return replace(agreed, share=verdict.share) if agreed and agreed.is_finding else agreed or verdict

    def _operators(self, region: Region) -> list[int]:
        return [i for i in region.nodes if self.nodes[i].key != "Constant"] or list(region.nodes)

    def _first_wrong(self, fused: bool) -> _Wrong | None:
        shown = self.exposer.showable(fused)
        regions, done = self.cutter.regions(shown, self.ends), 0
        for window in windows(regions, self.exposer.bytes_of, _window_bytes(self.case)):
            self._fetch([name for region in window for name in region.tensors])
            for region in window:
                verdict = self._judge(region, shown)
                if verdict.is_finding:
                    return self._narrowed(region, verdict)
                for index in region.nodes:
                    self._note(index, replace(verdict, outcome=None, expected=None))
                splits = fused and verdict.kind != "ok" and len(self._operators(region)) > 1
                if splits and (wrong := self._split(region, verdict)):
                    return wrong
                done += 1
                if self.progress is not None:
                    self.progress(done, len(regions))
        return None

    def _note(self, index: int, verdict: Verdict) -> None:
        if index not in self.verdicts or self.verdicts[index].share <= verdict.share:
            self.verdicts[index] = verdict

    def _node_by_node(self, region: Region) -> "tuple[_Survey | None, _Wrong | None]":
        """Survey a fused region as a model of its own, with every result shown."""
        try:
            inner = _Survey(self.engine, *self._cut_out(region), self.known)
            wrong = inner._first_wrong(fused=False)
        except NotExposed:
            return None, None
        return inner, wrong and wrong._replace(nodes=[region.nodes[index] for index in wrong.nodes])

    def _split(self, region: Region, loose: Verdict) -> _Wrong | None:
        """A loose region is as well judged as its nodes are, if they give what the fused kernel gave."""
        inner, wrong = self._node_by_node(region)
        if inner is None or wrong is not None:
            return wrong
        agreed = inner._with_plain_run()
        if agreed is None:
            for index, verdict in inner.verdicts.items():
                self._note(region.nodes[index], verdict)
        elif agreed.is_finding and not loose.readings:
            return _Wrong(self._operators(region), agreed, inner.original)
        return None

    def _fetch(self, names: Sequence[str]) -> None:
        self.values = self.original.tensors() | dict(zip(self.ends, self.plain.outputs, strict=True))
        if not self.values.keys() >= set(names):
            self.values = self.exposer.show(names)
            if not identical(self.exposer.outputs, self.plain.outputs):
                self.other_outputs = self.exposer.outputs
            self.finite &= _finite(self.values.values())

    def _judge(self, region: Region, shown: Collection[str]) -> Verdict:
        verdict = judge_part(self.engine, *self._cut_out(region))
        if verdict.expected is None and not verdict.is_finding:
            return self._against_optimiser_off(region) or verdict
        computed = [name for name in region.operands if name in self.cutter.makers]
        if verdict.symptom not in ("wrong value", "wrong shape") or not (
            computed or self.nodes[region.nodes[-1]].key in STEPWISE
        ):
            return verdict
        # The engine need not have used the very operands that it shows: it may keep them in a wider type,
        # or regroup the arithmetic of two regions. So bound them from one region further back.
        through = list(filter(self._has_bounds, computed))
        again = self._judge_through(region, shown, through)
        if not again.is_finding and (again.expected is not None or self._right_alone(region)):
            return again
        # A lossy rewrite is told by the conversions that lead up to a node, however far back they lie.
        further = [name for name in leading_up(self.case, region.nodes) if name in shown]
        if not set(through).issuperset(further):
            again = self._judge_through(region, shown, through + further)
            if not again.is_finding and any(map(is_lossy, again.readings)):
                return again
        return verdict

    def _right_alone(self, region: Region) -> bool:
        """For a region that needs exact operands, such as a Unique: whether it passes when fed these."""
        part = self._cut_out(region)[0]
        return judge_part(self.engine, part, self.engine.run(part)).kind == "ok"

    def _judge_through(self, region: Region, shown: Collection[str], through: Collection[str]) -> Verdict:
        wider = self.cutter.region(region.nodes[-1], shown, through)
        if not self.values.keys() >= set(wider.tensors):
            self._fetch([*self.values, *wider.tensors])
        return judge_part(self.engine, *self._cut_out(wider), inexact=self.cutter.makers)

    def _has_bounds(self, name: str) -> bool:
        maker = self.cutter.makers[name]
        return (
            maker in self.verdicts
            and self.verdicts[maker].judged > 0
            and self.nodes[maker].key not in STEPWISE
        )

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
        if self._is_whole(region):
            return _Wrong(operators, verdict, None)
        if len(operators) > 1 and (wrong := self._node_by_node(region)[1]):
            return wrong
        alone = judge_part(self.engine, part, self.engine.run(part))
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
        if self.other_outputs is None or draws_at_random(self.case.graph):
            return None
        agreed = agreement(self.engine, self.original, self.other_outputs, self.plain)
        if agreed.kind == "ok":
            return None
        # A fused kernel may overflow elsewhere than its nodes do. Whether it may is for its bounds to say.
        finite = self.finite and _finite(self.plain.outputs)
        ends = [x for name in self.ends if (x := self.known.get(name)) is not None and x.dtype in LIMITS]
        defined = not any(x.undefined.any() for x in ends)
        if agreed.is_finding and finite and defined and self.exposer.is_smooth(range(len(self.nodes))):
            detail = f"each node is right when its result is an output, but not otherwise: {agreed.detail}"
            return replace(agreed, detail=detail)
        why = "the results change when the intermediate tensors are outputs, as rounding may explain"
        return Verdict("unchecked", why, outcome=self.plain)
