"""Following the error along the graph: how far apart each pair of tensors is, and how much its nodes add.

A step is the nodes of the second model between matched tensors. The error that it adds is measured by running
it alone on the first model's operands, so a node that only passes an earlier error on, or amplifies it, adds
nothing.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case, DType, Node
from onnxfuzz.diffing.measure import gap
from onnxfuzz.diffing.result import TensorError
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.cutting import Cutter, Region, windows
from onnxfuzz.oracle.dataflow import CONVERSIONS, is_quantised, plain_op
from onnxfuzz.oracle.exposing import is_finite
from onnxfuzz.oracle.pairing import Sketched, pair_tensors
from onnxfuzz.oracle.regions import Progress
from onnxfuzz.oracle.verdict import Culprit

QUANTISED = "quantised"
_ROUNDINGS, _LEAST_NOISE = 10, 1e-4
"""A step's rounding error is estimated as `_ROUNDINGS` units of its narrowest dtype, and at least
`_LEAST_NOISE`.
"""
Places = tuple[Collection[int], Collection[int]]
"""The indices of some nodes in the first model's graph, and in the second's."""


class TraceStep(NamedTuple):
    tensor: TensorError
    places: Places
    same: bool
    """Whether both models have the same nodes here, with the same attributes and constants."""
    inherent: float
    """The error that the step adds because the models differ, not counting what a wrong kernel adds."""
    retyped: str
    """The dtypes that only one model has here, in words. Empty if they cannot explain the error."""
    noise: float
    """The error that rounding alone is expected to add."""
    operators: tuple[list[str], list[str]]
    """The step's operators in each model, without casts and quantisers."""


class _StepPart(NamedTuple):
    """One side's part of a step."""

    model: Sketched
    cutter: Cutter
    region: Region

    @property
    def places(self) -> set[int]:
        return {self.model.exposer.origins[index] for index in self.region.nodes}

    @property
    def varying(self) -> list[int]:
        """The indices of this part's nodes, without those that only prepare constants."""
        return [i for i in self.region.nodes if self.model.flow.operands(i)] or list(self.region.nodes[-1:])

    @property
    def operators(self) -> list[Node]:
        return [self.model.nodes[i] for i in self.varying if self.model.nodes[i].op not in CONVERSIONS]

    @property
    def dtypes(self) -> set[DType]:
        nodes, sketches = [self.model.nodes[i] for i in self.varying], self.model.sketches
        names = [name for node in nodes for name in (*node.inputs, *node.outputs) if name in sketches]
        return {sketches[name].dtype for name in names}.intersection(FORMATS)

    @property
    def types(self) -> set[str]:
        nodes = [self.model.nodes[index] for index in self.region.nodes]
        quantised = any(map(is_quantised, nodes)) or self.region.results[0] in self.model.flow.codings
        constants = self.model.flow.graph.constants
        stored = {constants[name].dtype for node in nodes for name in node.inputs if name in constants}
        return {x.name for x in self.dtypes | stored.intersection(FORMATS)} | (
            {QUANTISED} if quantised else set()
        )

    def case(self, values: Mapping[str, Array]) -> Case:
        return self.cutter.cut_out(self.region, values, self.model.exposer.case)

    def decoded(self, values: Array) -> Array:
        return self.model.flow.decoded(self.region.results[0], values)

    def by_engine(self, part: Case) -> Array | None:
        outcome = self.model.exposer.engine.run(part)
        return self.decoded(outcome.outputs[0]) if isinstance(outcome, Returned) and outcome.outputs else None

    def by_kernels(self, part: Case) -> Array | None:
        bounds = evaluate(part, keep=False).outputs
        return None if bounds is None else self.decoded(bounds[0].pick())


class Tracer:
    def __init__(self, first: Sketched, second: Sketched, ports: Mapping[str, str], wrong: Places) -> None:
        """`wrong` are the nodes that the engines get wrong."""
        self.first, self.second, self.wrong = first, second, wrong
        self.pairs = pair_tensors(first, second, ports)
        self.counterparts = set(self.pairs.values())
        self.cutters = Cutter(first.flow.graph), Cutter(second.flow.graph)
        a, b = first.exposer, second.exposer
        self.one_engine = a.engine is b.engine and a.case.options == b.case.options
        self.errors: dict[str, float] = {}

    def steps(self, progress: Progress | None = None) -> list[TraceStep]:
        makers, steps = self.second.flow.makers, []
        regions = [
            self.cutters[1].region(makers[name], self.pairs)._replace(results=(name,))
            for name in self.pairs
            if name in makers
        ]
        most = max(self.first.window_bytes, self.second.window_bytes)
        for window in windows(regions, self.second.exposer.bytes_of, most):
            for step in self._window(window):
                steps.append(step)
                if progress is not None:
                    progress(len(steps), len(regions))
        return steps

    def _window(self, window: list[Region]) -> Iterator[TraceStep]:
        cuts = [(self._theirs(region), _StepPart(self.second, self.cutters[1], region)) for region in window]
        wanted = [self.pairs[name] for region in window for name in region.tensors]
        theirs = self.first.exposer.show([*wanted, *(name for a, _ in cuts for name in a.region.operands)])
        ours = self.second.exposer.show(region.results[0] for region in window)
        for a, b in cuts:
            yield self._step(a, b, theirs, ours[b.region.results[0]])

    def _theirs(self, region: Region) -> _StepPart:
        """Find the first model's part of a step.

        It is empty if the second model only converts a tensor there.
        """
        name, maker = self.pairs[region.results[0]], self.first.flow.makers.get(self.pairs[region.results[0]])
        if maker is None or name in map(self.pairs.get, region.operands):
            return _StepPart(self.first, self.cutters[0], Region((), (name,), (name,)))
        found = self.cutters[0].region(maker, self.counterparts)._replace(results=(name,))
        return _StepPart(self.first, self.cutters[0], found)

    def _step(self, a: _StepPart, b: _StepPart, theirs: Mapping[str, Array], result: Array) -> TraceStep:
        name, other = b.region.results[0], a.region.results[0]
        reference, same = a.decoded(theirs[other]), self._is_same(a, b)
        apart = gap(reference, b.decoded(result), masks=True)
        self.errors[name] = apart.error
        before = max([self.errors.get(operand, 0.0) for operand in b.region.operands], default=0.0)
        added, part, alone = 0.0, None, None
        if apart.error and not (same and self.one_engine):
            part = b.case({name: result} | {x: self._operand(x, theirs) for x in b.region.operands})
            alone = b.by_engine(part)
            if alone is not None:
                added = gap(self._expected(a, b, part, reference), alone, masks=True).error
            # If an operand overflows its dtype, the error arose before this step.
            if alone is None or (math.isinf(added) and math.isinf(before) and self._overflows(b, theirs)):
                added = apart.error - before if apart.error > before else 0.0
        inherent = 0.0 if same else added
        if inherent and part is not None and any(map(set.intersection, (a.places, b.places), self.wrong)):
            right = a.by_kernels(a.case(theirs)) if a.region.nodes else reference, b.by_kernels(part)
            inherent = (
                0.0 if right[0] is None or right[1] is None else gap(right[0], right[1], masks=True).error
            )
        noise = max([_LEAST_NOISE, *(_ROUNDINGS * float(FORMATS[x].unit) for x in a.dtypes | b.dtypes)])
        retyped = self._retyped(a, b)
        if retyped and alone is not None and inherent > noise and self._differs_as_typed(a, b, theirs, alone):
            retyped = ""
        tensor = TensorError(name, other, self._node_to_blame(a, b), apart.error, added, apart.note)
        operators = [node.op for node in a.operators], [node.op for node in b.operators]
        return TraceStep(tensor, (a.places, b.places), same, inherent, retyped, noise, operators)

    def _expected(self, a: _StepPart, b: _StepPart, part: Case, reference: Array) -> Array:
        """Return the result that a step should give.

        For a step that only converts, that is its own operand, so that the rounding of the operand is not
        counted against it.
        """
        if a.region.nodes or len(part.feeds) != 1:
            return reference
        return b.model.flow.decoded(b.region.operands[0], part.feeds[0])

    def _operand(self, name: str, theirs: Mapping[str, Array]) -> Array:
        """Return the first model's tensor, converted to the form that the second model takes."""
        other = self.pairs[name]
        values = theirs[other]
        if name not in self.second.sketches:
            return values
        real = self.first.flow.decoded(other, values)
        return self.second.flow.encoded(name, real, self.second.sketches[name].dtype)

    def _overflows(self, b: _StepPart, theirs: Mapping[str, Array]) -> bool:
        return not all(is_finite(self._operand(name, theirs)) for name in b.region.operands)

    def _is_same(self, a: _StepPart, b: _StepPart) -> bool:
        def described(cut: _StepPart, leaves: Mapping[str, str]) -> tuple[object, ...]:
            flow, sketches, inner = cut.model.flow, cut.model.sketches, dict[str, object]()
            for name, counterpart in leaves.items():
                inner[name] = counterpart, sketches[name].dtype if name in sketches else None
            for index in cut.region.nodes:
                operands = [inner.get(name) for name in flow.operands(index)]
                for position, name in enumerate(cut.model.nodes[index].outputs):
                    inner[name] = hash((flow.forms[index], position, *operands))
            return inner[cut.region.results[0]], flow.graph.opset

        ours = described(b, {name: self.pairs[name] for name in b.region.operands})
        return ours == described(a, {name: name for name in a.region.operands})

    def _retyped(self, a: _StepPart, b: _StepPart) -> str:
        theirs = a.types
        if not a.region.nodes and (sketch := self.first.sketches.get(a.region.results[0])):
            theirs = {sketch.dtype.name}
        changed = (b.types - theirs) or (theirs - b.types) or (b.types & {QUANTISED})
        return QUANTISED if QUANTISED in changed else " and ".join(sorted(changed))

    def _differs_as_typed(
        self, a: _StepPart, b: _StepPart, theirs: Mapping[str, Array], result: Array
    ) -> bool:
        """Whether the first model's nodes still give another result when they are run in the second model's
        dtype. If so, the dtypes do not explain the error.
        """
        if QUANTISED in a.types | b.types:
            return _is_other_operator(a.operators, b.operators)
        if len(b.dtypes) != 1 or not a.region.nodes:
            return False
        (dtype,), part = b.dtypes, a.case(theirs)
        if any(node.op in CONVERSIONS or node.graphs for node in part.graph.nodes):
            return False
        typed = a.by_engine(_with_floats(part, dtype))
        return typed is not None and gap(typed, result, masks=True).error > _ROUNDINGS * FORMATS[dtype].unit

    def _node_to_blame(self, a: _StepPart, b: _StepPart) -> Culprit:
        """Choose the node of a step to blame: the quantised form of the first model's node, or else the first
        node that the first model lacks.
        """
        nodes, candidates = self.second.nodes, b.varying
        if operators := [index for index in candidates if nodes[index].op not in CONVERSIONS]:
            by_op = _lacking(
                operators, lambda i: plain_op(nodes[i]), (plain_op(a.model.nodes[i]) for i in a.varying)
            )
            by_form = _lacking(
                operators, b.model.flow.forms.__getitem__, (a.model.flow.forms[i] for i in a.varying)
            )
            stand_ins = [i for i in by_form if i not in by_op and is_quantised(nodes[i])]
            candidates = stand_ins or [i for i in by_form if i in by_op] or by_form or operators[-1:]
        index = candidates[0]
        return Culprit(nodes[index].name, nodes[index].op, self.second.exposer.origins[index])


def _lacking(nodes: list[int], key: Callable[[int], str], others: Iterable[str]) -> list[int]:
    """Return the nodes that are left after removing one node for each key in `others`."""
    left, lacking = Counter(others), []
    for index in nodes:
        left[key(index)] -= 1
        if left[key(index)] < 0:
            lacking.append(index)
    return lacking


def _is_other_operator(theirs: list[Node], ours: list[Node]) -> bool:
    """Whether one node replaces another that differs from it by more than quantisation."""
    if len(theirs) != 1 or len(ours) != 1:
        return False
    a, b = theirs[0], ours[0]
    if plain_op(a) != plain_op(b):
        return {plain_op(a), plain_op(b)} != {"Gemm", "MatMul"}
    return any(not np.array_equal(a.attrs[name], b.attrs[name]) for name in a.attrs.keys() & b.attrs.keys())


def _with_floats(part: Case, dtype: DType) -> Case:
    def converted(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return (
                values.astype(dtype) if isinstance(values, np.ndarray) and values.dtype in FORMATS else values
            )

    graph = part.graph
    inputs, outputs = (
        tuple([port._replace(dtype=dtype) if port.dtype in FORMATS else port for port in ports])
        for ports in (graph.inputs, graph.outputs)
    )
    nodes = tuple([n._replace(attrs={key: converted(x) for key, x in n.attrs.items()}) for n in graph.nodes])
    constants = {name: converted(values) for name, values in graph.constants.items()}
    graph = replace(graph, nodes=nodes, inputs=inputs, outputs=outputs, constants=constants, serialised=None)
    return part._replace(graph=graph, feeds=tuple(map(converted, part.feeds)))
