"""Judging a graph tool's rewrite against the original model, region by region, by our kernels alone.

A region ends at a pair of matched tensors. Where the two models' bounds overlap, both continue from one
value, so errors never pile up. A match is only a guess, since a tool may move a scale from one node to the
next. So where the bounds do not overlap, each model continues from its own value, and the difference counts
only if it reaches an output.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import UNTYPED, Array, Case, Port
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.engines.rewritten import agreeing_outcome
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.compare import compare
from onnxfuzz.oracle.cutting import Cutter, Region
from onnxfuzz.oracle.dataflow import Dataflow
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.oracle.pairing import Sketched, pair_tensors
from onnxfuzz.oracle.passes import inside, passed
from onnxfuzz.oracle.regions import Progress
from onnxfuzz.oracle.verdict import NOTHING, Culprit, Share, Verdict

_ROUNDINGS = 16
"""Regions that start from different values may lie this many roundings apart, beyond their bounds."""


def by_rewritten_regions(case: Case, new: Case, progress: Progress | None = None) -> Verdict:
    """The verdict on `new` as a rewrite of `case`. A mismatch names a node of `case`."""
    if len(new.graph.outputs) != len(case.graph.outputs):
        detail = f"{len(new.graph.outputs)} outputs, expected {len(case.graph.outputs)}"
        return Verdict("mismatch", detail, "wrong shape", outcome=Returned([]))
    with np.errstate(all="ignore"):
        return _Comparison(case, new).verdict(progress)


class _SketchedByKernels(Sketched):
    """The samples come from our kernels, each of which starts from the middle of its operands' bounds."""

    def __init__(self, case: Case) -> None:
        self.flow, self.nodes, self.sketches = Dataflow(case), case.graph.nodes, {}

        def settle(name: str, bounds: Bounds) -> Bounds:
            if name not in self.flow.behind or bounds.dtype.names:
                return bounds
            self._sketch({name: (values := np.asarray(bounds.pick()))})
            return Bounds.exactly(values)

        evaluate(case, settle=settle, keep=False)


def _pairs(case: Case, new: Case) -> list[tuple[str, str]]:
    """Pair the original's tensors with their counterparts, in order. The outputs are among them."""
    ends = [(old.name, port.name) for old, port in zip(case.graph.outputs, new.graph.outputs, strict=True)]
    ports = {port.name: port.name for port in new.graph.inputs} | {theirs: ours for ours, theirs in ends}
    first, second = _SketchedByKernels(case), _SketchedByKernels(new)
    inner: dict[str, str] = {}
    for theirs, ours in pair_tensors(first, second, ports).items():
        a, b = first.sketches.get(ours), second.sketches.get(theirs)
        if a and b and a.dtype == b.dtype and theirs not in ports and ours not in ports.values():
            inner.setdefault(ours, theirs)
    # After an operator that has no kernel there are no values to compare, so match by name.
    for name in second.flow.behind.keys() - second.sketches.keys():
        if name in first.sketches and name not in ports and name not in ports.values():
            inner.setdefault(name, name)
    return sorted([*inner.items(), *ends], key=lambda pair: (first.flow.makers.get(pair[0], -1), pair))


class _Side:
    """One of the two models, cut into a region for each of its matched tensors."""

    def __init__(self, case: Case, names: Sequence[str]) -> None:
        self.case, self.cutter, self.regions = case, Cutter(case.graph), list[Region]()
        self.values: dict[str, Array] = case.tensors()
        shown = set(self.values)
        for name in names:
            if name in self.cutter.makers:
                region = self.cutter.region(self.cutter.makers[name], shown)
            else:  # The output is an input or a constant.
                region = Region((), () if name in case.graph.constants else (name,), ())
            self.regions.append(region._replace(results=(name,)))
            shown.add(name)
        self._last = {name: step for step, region in enumerate(self.regions) for name in region.tensors}
        self._kept = {*self.values, *(port.name for port in case.graph.outputs)}

    def part(self, step: int) -> Case | None:
        """Return a region as a case, or None if our kernels could not compute one of its operands."""
        region, constants = self.regions[step], self.case.graph.constants
        if not self.values.keys() >= set(region.operands):
            return None
        part, (name,) = (
            self.cutter.cut_out(region._replace(results=()), self.values, self.case),
            region.results,
        )
        own = {name: constants[name]} if name in constants else part.graph.constants
        return part._replace(graph=replace(part.graph, constants=own, outputs=(Port(name, UNTYPED, None),)))

    def go_on(self, step: int, value: Array | None) -> None:
        """Keep a region's result, and forget what no later region reads."""
        region = self.regions[step]
        if value is not None:
            self.values[region.results[0]] = np.asarray(value)
        for name in region.tensors:
            if self._last[name] == step and name not in self._kept:
                self.values.pop(name, None)


class _Difference(NamedTuple):
    step: int
    """The first region at which the two models diverge."""
    verdict: Verdict


class _Comparison:
    def __init__(self, case: Case, new: Case) -> None:
        self.case, self.pairs = case, _pairs(case, new)
        self.old = _Side(case, [ours for ours, _ in self.pairs])
        self.new = _Side(new, [theirs for _, theirs in self.pairs])
        self.counterparts = dict(self.pairs)
        self.differences: dict[tuple[_Side, str], _Difference] = {}
        """The tensors that differ from their counterparts, each with the first difference behind it."""
        self.shares: dict[int, Share] = {}
        self.loose: list[str] = []
        self.guessed: set[str] = set()
        """The matched tensors whose value was picked from bounds that were not all tight."""
        self.borrowed: set[str] = set()
        """The tensors whose value only one model gave, so that their match is unconfirmed."""
        self.lost: _Difference | None = None
        """A difference that reached a region which could not be judged, so it may or may not have gone."""

    def verdict(self, progress: Progress | None) -> Verdict:
        for step in range(len(self.pairs)):
            if (refusal := self._compare(step)) is not None:
                return Verdict("error", f"at {refusal.phase}: {refusal.message}", "error", outcome=refusal)
            if progress is not None:
                progress(step + 1, len(self.pairs))
        nodes, ends = self.case.graph.nodes, [port.name for port in self.case.graph.outputs]
        share = tightness.mean([x for index, x in self.shares.items() if nodes[index].key != "Constant"])
        outputs = [self.new.values.get(port.name) for port in self.new.case.graph.outputs]
        known = [x for x in outputs if x is not None]
        outcome = (
            Returned(known)
            if len(known) == len(outputs)
            else Returned([], unknown="our kernels cannot compute an output")
        )
        if wrong := [
            self.differences[self.old, name] for name in ends if (self.old, name) in self.differences
        ]:
            step, verdict = min(wrong, key=lambda one: one.step)
            detail = f"{self._place(step)}: {verdict.detail}"
            found = Verdict("mismatch", detail, verdict.symptom, outcome=outcome, share=share)
            return replace(found, node=self._node(step), error=verdict.error)
        if self.lost is not None:
            why = f"the models diverge at {self._place(self.lost.step)}, and what follows cannot be judged"
            return Verdict("unchecked", why, outcome=outcome, share=share)
        verdict = passed(share, outcome)
        more = f" (and {len(self.loose) - 1} more regions)" if len(self.loose) > 1 else ""
        return replace(verdict, detail=self.loose[0] + more) if self.loose else verdict

    def _compare(self, step: int) -> Refused | None:
        """Judge one region. A refusal means that the rewritten region breaks the specification."""
        part, new_part = self.old.part(step), self.new.part(step)
        expected = evaluate(part) if part else None
        wanted = expected.outputs if expected else None
        found = agreeing_outcome(part, new_part, wanted) if part and new_part else Returned([])
        earlier = min(self._differences_before(step), key=lambda one: one.step, default=None)
        if isinstance(found, Refused) and wanted is not None and earlier is None:
            return replace(found, message=f"{found.message}, in the place of {self._place(step)}")
        ours = np.asarray(wanted[0].pick()) if wanted else None
        theirs = found.outputs[0] if isinstance(found, Returned) and found.outputs else None
        if part and new_part and expected and wanted and isinstance(found, Returned) and theirs is not None:
            verdict = self._overlap(step, part, expected, found, exact=earlier is None)
            share = inside(expected, found).share
            if not verdict.is_finding:  # Loose bounds on either side overlap anything.
                verdict = min(verdict, inside(evaluate(new_part), found), key=lambda one: one.share)
                share = verdict.share
        else:
            why = expected and (expected.invalid or expected.unknown)
            said = found.message if isinstance(found, Refused) else found.unknown
            verdict, share = Verdict("unchecked", why or said or "an operand is not known"), NOTHING
        if verdict.is_finding:
            difference = earlier or _Difference(step, replace(verdict, expected=None, outcome=None))
            self.differences |= dict.fromkeys(
                zip((self.old, self.new), self.pairs[step], strict=True), difference
            )
        else:
            if ours is None or theirs is None:
                self.borrowed.update(self.pairs[step])
            ours = theirs = ours if theirs is None else theirs
            if verdict.kind != "ok":
                self.lost = self.lost or earlier
                self.loose.append(f"{self._place(step)}: {verdict.detail}")
            if share.tight < 1:
                self.guessed.update(self.pairs[step])
        for index in self.old.regions[step].nodes:
            self.shares[index] = max(share, self.shares.get(index, NOTHING))
        self.old.go_on(step, ours)
        self.new.go_on(step, theirs)
        return None

    def _overlap(self, step: int, part: Case, expected: Expected, found: Returned, *, exact: bool) -> Verdict:
        """Judge whether two regions agree.

        The bounds get extra room unless both start from the same values.
        """
        verdict = judge(part, expected, found)
        ours = {self.counterparts.get(name, name) for name in self.old.regions[step].operands}
        unshared = ours.symmetric_difference(self.new.regions[step].operands)
        if verdict.is_finding and not self.borrowed.isdisjoint(ours | unshared):
            return Verdict("unchecked", "the models differ here, but an operand could not be judged")
        if not verdict.is_finding or expected.outputs is None or (exact and not unshared):
            return verdict
        if not self.guessed.isdisjoint(unshared):
            return Verdict("unchecked", "only one of the models reads an operand whose bounds are loose")
        return verdict if compare(tuple(map(_widened, expected.outputs)), found) else inside(expected, found)

    def _differences_before(self, step: int) -> Iterator[_Difference]:
        keys = ((side, name) for side in (self.old, self.new) for name in side.regions[step].operands)
        return (self.differences[key] for key in keys if key in self.differences)

    def _node(self, step: int) -> Culprit | None:
        """The last node of the original's region that the tool removed, or else the region's last node."""
        nodes, places = self.case.graph.nodes, self.old.regions[step].nodes
        if not places:
            return None
        kept = {"Constant", *(self.new.case.graph.nodes[i].key for i in self.new.regions[step].nodes)}
        index = max((i for i in places if nodes[i].key not in kept), default=places[-1])
        return Culprit(nodes[index].name, nodes[index].op, index)

    def _place(self, step: int) -> str:
        """Name the original's node, and the region's old and new operators if they differ."""
        old, new = (
            "+".join(
                node.op
                for node in map(side.case.graph.nodes.__getitem__, side.regions[step].nodes[-6:])
                if node.key != "Constant"
            )
            for side in (self.old, self.new)
        )
        place = str(self._node(step) or f"output {self.pairs[step][0]!r}")
        return place if old == new else f"{place}, where {old or 'no node'} became {new or 'no node'}"


def _widened(bounds: Bounds) -> Bounds:
    if (fmt := FORMATS.get(bounds.dtype)) is None or not bounds.size:
        return bounds
    size = np.nan_to_num(np.abs(bounds.pick().astype(np.float64)), posinf=0)
    room = (size + size.mean()) * fmt.unit * _ROUNDINGS
    return Bounds(bounds.lo - room, bounds.hi + room, bounds.dtype)
