"""Finding the groups of a model's nodes that may have a known cause, and cutting each out as a model."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np

from onnxfuzz.case.dependencies import downstream
from onnxfuzz.case.model import UNTYPED, Array, Case, Graph, Port, reads
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.oracle.cutting import Region, windows
from onnxfuzz.oracle.exposing import Exposer, NotExposed
from onnxfuzz.triage.cause import Kind
from onnxfuzz.triage.conditions import Facts
from onnxfuzz.triage.matching import Match

OF_VALUES = frozenset({Kind.SPECIAL, Kind.EXTREME, Kind.NEGATIVE, Kind.VALUE})
"""The conditions that cannot be told from the types and shapes of large tensors."""
_FEW_ELEMENTS, _LIGHT_ELEMENTS = 256, 1 << 16
_WINDOW_BYTES = 48 << 20
_MOST_NODES = 24

Group = tuple[int, ...]
"""The indices of some nodes in the graph, in ascending order."""


class ModelOutline:
    """A model with an outline of its tensors: the small ones whole, and the types and shapes of the rest.

    The tensors come from the engine with its optimiser off, or from our kernels if it cannot run the model.
    """

    def __init__(self, engine: Engine, case: Case, *, runs: bool) -> None:
        """If the engine `runs` the model, functions and the branches that it takes are searched too."""
        self.case, self.origins = case, list(range(len(case.graph.nodes)))
        self._exposer: Exposer | None = None
        self._whole: dict[str, Array] = {}
        self._sketches: dict[str, Array] = {}
        self._outline = Expected(case.graph.opset, case.graph)
        try:
            plain = case._replace(options=case.options._replace(optimise=False))
            exposer = Exposer(engine, plain, {}, branches=runs)
            self._from_engine(exposer)
            self._exposer = exposer
            if runs:
                self.case, self.origins = exposer.case._replace(options=case.options), exposer.origins
        except NotExposed:
            self._from_kernels()
        self.nodes, self._leaves = self.case.graph.nodes, self.case.tensors()
        for name, values in self._leaves.items():
            self._note(name, values)
        self.facts = Facts(Example(self.case, self._outline))
        self._makers = {name: i for i, node in enumerate(self.nodes) for name in node.outputs if name}
        self._readers: dict[str, list[int]] = defaultdict(list)
        for index, node in enumerate(self.nodes):
            for name in reads(node):
                self._readers[name].append(index)

    def groups(self, match: Match) -> Iterator[Group]:
        """Each node that has the structure of the cause's trigger, with the nodes around it that it needs."""
        if not match.holds(self.facts, OF_VALUES):
            return
        cause, site = match.cause, set(match.site_nodes(self.facts))
        first = next((c for c in cause.trigger if c.op and c.kind not in OF_VALUES), None)
        anchors = {fact.at for fact in match.finder(first)(self.facts)} if first else site
        wired = any(c.kind == Kind.COMPUTED for c in (*cause.trigger, *cause.circumstances))
        for anchor in sorted(anchors):
            group = self._around(anchor, site, len(cause.site.ops) - 1)
            if wired or cause.site.passes:  # An optimiser's pattern may have any node at its edge.
                group.update(filter(self._is_light, [x for index in group for x in self._neighbours(index)]))
            editor = self._editor(nodes := tuple(sorted(group)), self._sketches)
            if editor and match.holds(Facts(Example(_as_written(editor), self._outline)), OF_VALUES):
                yield nodes

    def structure(self, group: Group) -> str:
        """A key that is equal for groups that differ only in names, weights and scales, as layers do."""
        numbers: dict[str, int] = {}
        parts: list[object] = []
        for node in map(self.nodes.__getitem__, group):
            parts.append((node.key, node.attrs))
            for name in (*node.inputs, *node.outputs):
                x, fixed = self._sketches.get(name), name not in self._variable
                kind = None if x is None else (x.dtype, x.shape, self._telling_values(name, x))
                parts.append((numbers.setdefault(name, len(numbers)), fixed, kind))
        return repr(parts)

    def cut_out(self, groups: Collection[Group]) -> Iterator[Editor]:
        """Yield each group as a model of its own, with the operand values that it has in the whole model."""
        regions = [Region(group, tuple(self._operands(group)), ()) for group in groups]
        for window in self._windows(regions):
            names = [name for region in window for name in region.operands]
            try:
                values = self._exposer.show(names) if self._exposer else self._whole | self._leaves
            except NotExposed:
                continue
            for region in window:
                if editor := self._editor(region.nodes, values):
                    yield editor

    def _telling_values(self, name: str, x: Array) -> object:
        """Return the values that `structure` compares: shapes, axes, a whole scalar, or a scale's sign."""
        if name in self.facts.steers and x.size <= _FEW_ELEMENTS:
            return x.tolist()
        if x.size != 1 or name in self._variable or x.dtype not in FORMATS:
            return None
        number = float(x.flat[0])
        return number if number.is_integer() else number < 0

    def _around(self, anchor: int, among: Collection[int], steps: int) -> set[int]:
        group = {anchor}
        for _ in range(steps):
            wider = group | {other for index in group for other in self._neighbours(index) if other in among}
            if len(wider) > _MOST_NODES:
                break
            group = wider
        return group

    def _is_light(self, index: int) -> bool:
        """Whether the node has no large weights, which would cost more to judge than the rest of a group."""
        constants = self.case.graph.constants
        return all(constants[x].size <= _LIGHT_ELEMENTS for x in reads(self.nodes[index]) if x in constants)

    def _neighbours(self, index: int) -> list[int]:
        node = self.nodes[index]
        before = [self._makers[name] for name in reads(node) if name in self._makers]
        after = [reader for name in node.outputs for reader in self._readers.get(name, ())]
        return [other for other in (*before, *after) if self.nodes[other].key != "Constant"]

    def _operands(self, group: Group) -> list[str]:
        read = dict.fromkeys(name for index in group for name in reads(self.nodes[index]))
        return [name for name in read if self._makers.get(name) not in group]

    def _editor(self, group: Group, values: dict[str, Array]) -> Editor | None:
        """Cut a group out, with what the rest of the model reads as outputs.

        None if an operand is unknown.
        """
        operands = self._operands(group)
        if not values.keys() >= set(operands):
            return None
        whole = self.facts.editor
        editor = Editor(whole.opset, whole.options)
        editor.functions, editor.opsets, editor.taken = whole.functions, whole.opsets, whole.taken
        editor.nodes = [self.nodes[index] for index in group]
        editor.tensors = {name: values[name] for name in operands}
        editor.fed = self._variable.intersection(operands)
        editor.symbolic = {name: axes for name, axes in whole.symbolic.items() if name in editor.fed}
        editor.declared = dict(whole.declared)
        editor.outputs = [
            name
            for node in editor.nodes
            for name in filter(None, node.outputs)
            if name in whole.outputs or not set(group).issuperset(self._readers.get(name, [-1]))
        ]
        return editor

    @cached_property
    def _variable(self) -> set[str]:
        """The tensors that depend on an input. A runtime folds the others into constants."""
        return downstream(self.nodes, [port.name for port in self.case.graph.inputs])

    def _note(self, name: str, values: Array) -> None:
        if values.size <= _FEW_ELEMENTS or values.dtype not in (*FORMATS, *LIMITS):
            self._sketches[name] = values.copy()
            self._outline.give(name, self._sketches[name])
        else:
            self._sketches[name] = np.broadcast_to(zero := np.zeros((), values.dtype), values.shape)
            nothing = np.broadcast_to(Bounds.exactly(zero).lo, values.shape)
            self._outline.values[name] = Bounds(nothing, nothing, values.dtype)

    def _windows(self, regions: list[Region], exposer: Exposer | None = None) -> Iterable[list[Region]]:
        if (exposer := exposer or self._exposer) is None:
            return [regions]
        weights = sum(values.nbytes for values in self.case.graph.constants.values())
        return windows(regions, exposer.bytes_of, max(_WINDOW_BYTES, weights))

    def _from_engine(self, exposer: Exposer) -> None:
        nodes = exposer.case.graph.nodes
        regions = [Region((i,), (), tuple(filter(None, node.outputs))) for i, node in enumerate(nodes)]
        for window in self._windows(regions, exposer):
            for name, values in exposer.show(name for region in window for name in region.results).items():
                self._note(name, values)

    def _from_kernels(self) -> None:
        leaves = self.case.tensors()

        def settle(name: str, bounds: Bounds) -> Bounds:
            if name in leaves:
                return bounds
            self._whole[name] = values = np.asarray(bounds.pick())
            self._note(name, values)
            return Bounds.exactly(values)

        found = evaluate(self.case, settle=settle, keep=False)
        self._outline.hazards, self._outline.invalid = found.hazards, found.invalid


def _as_written(editor: Editor) -> Case:
    """Build the case without running the kernels, for callers that need only its structure."""
    fed = {name: x for name, x in editor.tensors.items() if name in editor.fed}
    inputs = [Port(name, x.dtype, None if name in editor.symbolic else x.shape) for name, x in fed.items()]
    constants = {name: x for name, x in editor.tensors.items() if name not in fed}
    outputs = tuple(Port(name, UNTYPED, None) for name in editor.outputs)
    graph = Graph(tuple(editor.nodes), tuple(inputs), constants, outputs, editor.opset, opsets=editor.opsets)
    graph.functions = editor.functions
    return Case(graph, tuple(fed.values()), editor.options)
