"""Matching the tensors of two models that should compute the same, by their structure and their values.

The second graph is walked in order. A node that the first graph has too, with the same attributes and
constants and on matched operands, is its twin. Any other result is given the candidate with the most evidence
for it, or none. Only a small sample of each tensor is kept, so memory does not grow with the model.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, DType, Shape
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.oracle.cutting import Region, windows
from onnxfuzz.oracle.dataflow import Dataflow, plain_op
from onnxfuzz.oracle.exposing import Exposer

WINDOW_BYTES = 32 << 20
"""The most bytes of tensors that one run of one model shows."""
_SAMPLE, _MOST_CANDIDATES, _HUGE = 512, 64, 1e30
# Evidence is counted in bits. The values give one bit for each halving of their distance.
_SAME_OP, _SAME_OPERANDS, _SAME_USERS, _SAME_NAME, _SAME_FORM = 1.0, 1.0, 2.0, 1.5, 1.5
_PER_NODE_SKIPPED, _ENOUGH, _VALUES_AGAIN = 0.1, 2.9, 2.0
_CLAMPS = ("Relu", "Clip")
"""A quantiser's range may do the work of these operators, which a tool then leaves out."""
_NAMES_KEPT = 0.75
"""Names are trusted once this share of the matched tensors has kept theirs."""


class Sketch(NamedTuple):
    dtype: DType
    shape: Shape
    real: bool
    """Whether it holds real numbers, as floats or quantised."""
    sample: Array
    all_nan: bool


class Sketched:
    """One model on one engine, with a sample of each tensor that depends on an input. Raises `NotExposed`."""

    def __init__(self, exposer: Exposer) -> None:
        self.exposer, self.flow = exposer, Dataflow(exposer.case)
        self.nodes = exposer.case.graph.nodes
        self.sketches: dict[str, Sketch] = {}
        each = [Region((), (), (name,)) for name in self.flow.behind if not exposer.dtype(name).names]
        for window in windows(each, exposer.bytes_of, self.window_bytes):
            self._sketch(exposer.show(region.results[0] for region in window))

    @property
    def window_bytes(self) -> int:
        """Each window costs a load of the model, so a model with many weights gets larger ones."""
        return max(WINDOW_BYTES, sum(x.nbytes for x in self.exposer.case.graph.constants.values()) // 2)

    def _sketch(self, tensors: Mapping[str, Array]) -> None:
        for name, values in tensors.items():
            sample = np.zeros(0)
            if values.dtype in FORMATS or values.dtype in LIMITS:
                sample = self.flow.decoded(name, values.reshape(-1)[_places(values.size)]).astype(np.float64)
            real = values.dtype in FORMATS or name in self.flow.codings
            all_nan = bool(sample.size and np.isnan(sample).all() and np.isnan(values).all())
            sample = np.clip(np.nan_to_num(sample, nan=_HUGE), -_HUGE, _HUGE)
            self.sketches[name] = Sketch(values.dtype, values.shape, real, sample, all_nan)


def pair_tensors(first: Sketched, second: Sketched, ports: Mapping[str, str]) -> dict[str, str]:
    """Map the second model's tensors to their counterparts in the first, in the graph's order.

    `ports` gives the counterparts of the second model's inputs and outputs.
    """
    return _Pairing(first, second, ports).pairs


@lru_cache(maxsize=256)
def _places(size: int) -> Array:
    return np.arange(size) if size <= _SAMPLE else np.random.default_rng(0).integers(0, size, _SAMPLE)


def _distance(a: Sketch, b: Sketch) -> float:
    """Return a distance from 0 for equal samples to 1 for unrelated ones. Large elements weigh no more."""
    if a.shape != b.shape or a.sample.size != b.sample.size or not a.sample.size:
        return 1.0
    if not a.real:
        return float(not np.array_equal(a.sample, b.sample))
    if a.all_nan or b.all_nan:
        return 1.0
    x, y = a.sample, b.sample
    size = np.maximum(np.abs(x), np.abs(y))
    typical = np.median(size[size > 0]) if size.any() else 1.0
    return min(float(2 * np.mean(np.abs(x - y) / np.maximum(size, typical))), 1.0)


class _Pairing:
    def __init__(self, first: Sketched, second: Sketched, ports: Mapping[str, str]) -> None:
        self.first, self.second, self.ports = first, second, ports
        self.pairs = {port.name: ports[port.name] for port in second.flow.graph.inputs}
        self.settled = set(self.pairs)
        """The tensors of the second model whose match no later one may take over."""
        self.owners = {theirs: ours for ours, theirs in self.pairs.items()}
        results = [
            x for x, sketch in first.sketches.items() if sketch.real and not first.flow.is_converted(x)
        ]
        self.computing = sum({1 << first.flow.makers[x] for x in results if x in first.flow.makers})
        """A bit set of the first model's nodes that compute real numbers, and do not just convert them."""
        self.by_form: dict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
        for index, form in enumerate(first.flow.forms):
            self.by_form[form, self._sources(index)].append(index)
        for index, node in enumerate(second.nodes):
            for position, name in enumerate(node.outputs):
                if name in ports or (name in second.sketches and not self._is_passing(name)):
                    self._match(name, index, position)

    def _is_passing(self, name: str) -> bool:
        """Whether a tensor lies between a quantiser and its dequantiser, which together count as one step."""
        flow, nodes = self.second.flow, self.second.nodes
        readers = {nodes[index].op for index in flow.readers[name]}
        return nodes[flow.makers[name]].op == "QuantizeLinear" and readers == {"DequantizeLinear"}

    def _sources(self, index: int) -> tuple[str, ...]:
        return tuple(map(self.first.flow.source, self.first.flow.operands(index)))

    def _counterpart(self, name: str) -> str | None:
        """Return the counterpart of a tensor, or else that of the tensor that it was converted from."""
        flow = self.second.flow
        while name not in self.pairs and flow.is_converted(name):
            name = self.second.nodes[flow.makers[name]].inputs[0]
        return self.pairs.get(name)

    def _match(self, name: str, index: int, position: int) -> None:
        flow = self.second.flow
        operands = [self._counterpart(operand) for operand in flow.operands(index)]
        sources = tuple([self.first.flow.source(operand) if operand else "" for operand in operands])
        found = self.ports.get(name) or self._twin(name, index, position, sources)
        if found is not None:
            self.settled.add(name)
        elif (found := self._likeliest(name, index, sources)) is None:
            return
        owner = self.owners.get(found)
        if owner is not None and owner not in self.settled and not flow.is_converted(name):
            # The earlier match was only a partial result, as a MatMul is part of a Gemm.
            for other in [other for other, theirs in self.pairs.items() if theirs == found]:
                del self.pairs[other]
            owner = None
        self.pairs[name], self.owners[found] = found, owner or name

    def _twin(self, name: str, index: int, position: int, sources: tuple[str, ...]) -> str | None:
        nodes = [self.first.nodes[i] for i in self.by_form[self.second.flow.forms[index], sources]]
        results = [node.outputs[position] for node in nodes if position < len(node.outputs)]
        free = [x for x in results if x in self.first.sketches and x not in self.owners]
        return name if name in free else next(iter(free), None)

    def _frontier(self, index: int) -> list[str]:
        """The nearest matched tensors that a node's operands come from."""
        flow, found, seen = self.second.flow, [], set()
        waiting = flow.operands(index)
        while waiting:
            if (name := waiting.pop()) in self.pairs:
                found.append(name)
            elif name not in seen:
                seen.add(name)
                waiting += flow.operands(flow.makers[name])
        return found

    def _likeliest(self, name: str, index: int, sources: tuple[str, ...]) -> str | None:
        first, ours = self.first, self.second.sketches[name]
        frontier = self._frontier(index)
        carrying = [x for x in frontier if x in self.second.sketches and self.second.sketches[x].real]
        starts = [first.flow.source(self.pairs[x]) for x in carrying or frontier]
        passed = 0
        for start in frontier:
            passed |= first.flow.behind.get(self.pairs[start], 0)
        best, most = None, -math.inf
        for _, other in zip(range(_MOST_CANDIDATES), self._candidates(name, starts, sources), strict=False):
            distance = _distance(first.sketches[other], ours)
            if other in self.owners and not self._may_share(name, other, distance):
                continue
            skipped = max((first.flow.behind[other] & self.computing & ~passed).bit_count() - 1, 0)
            nearness = -math.log2(distance + 1e-7)
            evidence = nearness - _PER_NODE_SKIPPED * skipped
            # Layers repeat, so a structural likeness counts for less the further on the candidate lies.
            evidence += self._likeness(name, index, other, sources) / (1 + skipped / 4)
            # Once a candidate has enough evidence, values weigh most: a Conv keeps its name when more is
            # fused in.
            rival = most > -math.inf and evidence > nearness
            if (evidence > _ENOUGH or rival) and evidence + _VALUES_AGAIN * nearness > most:
                best, most = other, evidence + _VALUES_AGAIN * nearness
            elif (
                best is None and other == name and other not in self.owners and self._names_hold(name, index)
            ):
                best = other
        return best

    def _names_hold(self, name: str, index: int) -> bool:
        """Whether a name alone may decide, as it must for a fused node whose values an error has spoiled."""
        kept = sum(ours == theirs for ours, theirs in self.pairs.items() if ours in self.second.flow.makers)
        return kept > _NAMES_KEPT * len(self.pairs) and self._likeness(name, index, name, ()) > 0

    def _candidates(self, name: str, starts: list[str], sources: tuple[str, ...]) -> Iterator[str]:
        """Yield the first model's tensors of the same kind that depend on the latest of `starts`.

        They come in the graph's order.
        """
        flow, ours = self.first.flow, self.second.sketches[name]
        latest = max((flow.makers.get(start, -1) for start in starts), default=-1)
        for other, behind in flow.behind.items():
            theirs = self.first.sketches.get(other)
            if theirs is None or theirs.real != ours.real or (latest >= 0 and not behind >> latest & 1):
                continue
            if theirs.shape == ours.shape or (other == name and self._sources_of(other) == sources):
                yield other

    def _sources_of(self, name: str) -> tuple[str, ...] | None:
        makers = self.first.flow.makers
        return self._sources(makers[name]) if name in makers else None

    def _may_share(self, name: str, other: str, distance: float) -> bool:
        """Whether a tensor may have a counterpart that an earlier one has already."""
        flow, owner = self.second.flow, self.owners[other]
        if flow.is_converted(name):
            return self._counterpart(name) == other
        if owner in self.settled or not flow.behind[name] >> flow.makers[owner] & 1:
            return False
        return distance < _distance(self.first.sketches[other], self.second.sketches[owner]) / 2

    def _likeness(self, name: str, index: int, other: str, sources: tuple[str, ...]) -> float:
        """Return the evidence for a match from the two graphs' structure, without the values."""
        first, second = self.first, self.second
        our_users, their_users = second.flow.users(name), first.flow.users(other)
        quantised = any(second.nodes[i].op == "QuantizeLinear" for i in second.flow.readers[name])
        clamped = len(their_users) == 1 and first.nodes[their_users[0]].op in _CLAMPS
        if quantised and clamped and all(second.nodes[i].op not in _CLAMPS for i in our_users):
            their_users = first.flow.users(first.nodes[their_users[0]].outputs[0])
        ops = {plain_op(second.nodes[i]) for i in our_users}, {plain_op(first.nodes[i]) for i in their_users}
        evidence = _SAME_USERS * (ops[0] == ops[1])
        if second.flow.is_converted(name):
            return evidence + _ENOUGH * (self._counterpart(name) == other) / 2 + _SAME_NAME * (name == other)
        maker = first.flow.makers.get(other)
        if maker is None:
            return evidence
        ours, theirs, form = second.nodes[index], first.nodes[maker], first.flow.forms[maker]
        if form == second.flow.forms[index]:
            evidence += _SAME_FORM
        elif any(form == second.flow.forms[user] for user in our_users):
            return -math.inf  # The candidate matches the next node, and this node was inserted before that.
        evidence += _SAME_OP * (plain_op(ours) == plain_op(theirs))
        evidence += _SAME_OPERANDS * (sorted(self._sources(maker)) == sorted(sources))
        return evidence + _SAME_NAME * (name == other or bool(ours.name and ours.name == theirs.name))
