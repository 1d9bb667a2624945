"""A clean error, and the experiments that tell what caused it. `excuses.py` draws the conclusions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx

from onnxfuzz.case import codec
from onnxfuzz.case.dependencies import downstream
from onnxfuzz.case.model import Case, Node, Port, reads
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Outcome, Refused, Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import NEVER_RUN, Expected, evaluate
from onnxfuzz.ops.nesting import inlined
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.exposing import without_weights
from onnxfuzz.oracle.live_branches import without_dead_graphs
from onnxfuzz.oracle.readings import Evaluator
from onnxfuzz.oracle.verdict import Verdict

_SHAPE_ONLY = frozenset({"Shape", "Size"})


@dataclass
class Refusal:
    engine: Engine | None
    """Without an engine, no experiment is run, and each one answers "no"."""
    case: Case
    expected: Expected
    outcome: Refused
    evaluator: Evaluator

    @property
    def rejected(self) -> Verdict:
        return Verdict("rejected", self.outcome.message, outcome=self.outcome)

    def onnx_accepts(self) -> bool:
        """Whether ONNX's own tools accept the case.

        The checker must know every operator and pass the model. An error at run time may be due to the
        operands' values, so then ONNX's reference evaluator must run it too.
        """
        case, graph = self.case, self.case.graph
        if not all(graph.function(node) or onnx.defs.has(node.op, node.domain) for node in graph.all_nodes()):
            return False
        try:
            onnx.checker.check_model(without_weights(case), full_check=True)
            if self.outcome.phase == "run":
                from onnx.reference import ReferenceEvaluator

                feeds = {port.name: feed for port, feed in zip(graph.inputs, case.feeds, strict=True)}
                ReferenceEvaluator(onnx.load_from_string(codec.model_bytes(graph))).run(None, feeds)
        except Exception:  # The evaluator raises whatever NumPy does.
            return False
        return True

    def lacked_unoptimised(self) -> Refused | None:
        plain = self._unoptimised
        return plain if isinstance(plain, Refused) and plain.unsupported else None

    def runs_as_written(self) -> bool:
        """Whether the engine supports the model with the optimiser off and with every result an output.

        The outputs are needed because even an unoptimised run may drop the node that the runtime lacks.
        """
        graph = self.case.graph
        if len(graph.nodes) < 2 or not isinstance(self._unoptimised, Returned):
            return False
        inner = {name for node in graph.nodes for name in node.outputs} - {p.name for p in graph.outputs}
        more = _ports(self.expected.values, inner)
        whole = replace(graph, outputs=(*graph.outputs, *more), serialised=None)
        outcome = self._run(Case(whole, self.case.feeds, self.case.options._replace(optimise=False)))
        return not (isinstance(outcome, Refused) and outcome.unsupported)

    def runs_without_shapes(self) -> bool:
        """Whether the model runs when every leaf is fed and has no declared shape."""
        graph, constants = self.case.graph, self.case.graph.constants
        inputs = [port._replace(shape=None) for port in graph.inputs]
        inputs += [Port(name, values.dtype, None) for name, values in constants.items()]
        hidden = replace(graph, inputs=tuple(inputs), constants={}, serialised=None)
        feeds = (*self.case.feeds, *constants.values())
        return isinstance(self._run(Case(hidden, feeds, self.case.options)), Returned)

    def fails_without_dead_graphs(self) -> bool:
        """Whether the engine still refuses the model when it has no doubtful graph that never runs."""
        if self.engine is None or (cleared := without_dead_graphs(self.case)) is None:
            return False
        outcome = self._run(cleared)
        return isinstance(outcome, Refused) and outcome.phase != "run" and not outcome.unsupported

    def is_there_whatever_is_fed(self, node: Node, hazard: str) -> bool:
        """Whether the node still meets the hazard when those of its operands that depend on a feed are ones.

        If it does, the hazard lies in constants, shapes or attributes, which a runtime sees at load.
        """
        graph, values = self.case.graph, self._values
        fed = downstream(graph.nodes, [port.name for port in graph.inputs], _SHAPE_ONLY)
        steering = [node.inputs[i : i + 1] for i in OPS[node.key].structural] if node.key in OPS else []
        numbers = [n for n in reads(node) if n in fed and n in values and not values[n].dtype.hasobject]
        # Ones may not be legal axes or sizes, so the second try leaves those operands unchanged.
        for replaced in (numbers, [name for name in numbers if (name,) not in steering]):
            scope = Expected(graph.opset, graph)
            scope.values = dict(values)
            for name in replaced:
                scope.give(name, np.ones(values[name].shape, values[name].dtype))
            with np.errstate(all="ignore"):
                scope.attempt(node)
            if not (scope.invalid or scope.unknown):
                # The ones may choose the other branch of an If. A doubtful form is then there all the same.
                died = (node, NEVER_RUN) in scope.hazards and (node, NEVER_RUN) not in self.expected.hazards
                return (node, hazard) in scope.hazards or (died and self._is_form(node, hazard))
        return True

    def _is_form(self, node: Node, hazard: str) -> bool:
        """Whether the hazard is a doubtful form, which a node has even if it never runs."""
        scope = Expected(self.case.graph.opset, self.case.graph)
        scope.values, scope.live = dict(self._values), False
        with np.errstate(all="ignore"):
            scope.attempt(node)
        return (node, hazard) in scope.hazards

    def fails_without_its_hazards(self) -> bool:
        """Whether the engine also refuses the part of the model that no hazard reaches.

        A hazard inside a function or a branch does not reach the other nodes there.
        """
        graph, hazardous = self.case.graph, [node for node, _ in self.expected.hazards]
        if not self.expected.unknown and (opened := self._opened(hazardous)):
            return opened.fails_without_its_hazards()
        if len(graph.nodes) < 2 or self.expected.unknown:
            return False
        reached = downstream(graph.nodes, [name for node in hazardous for name in node.outputs if name])
        nodes = tuple([node for node in graph.nodes if reached.isdisjoint(node.outputs)])
        read = {name for node in nodes for name in reads(node)}
        ends = {name for node in nodes for name in node.outputs} - read
        if not (outputs := _ports(self._values, ends)):
            return False
        fed = [pair for pair in zip(graph.inputs, self.case.feeds, strict=True) if pair[0].name in read]
        rest = replace(
            graph,
            nodes=nodes,
            inputs=tuple([port for port, _ in fed]),
            constants={name: values for name, values in graph.constants.items() if name in read},
            outputs=outputs,
            serialised=None,
        )
        outcome = self._run(Case(rest, tuple([feed for _, feed in fed]), self.case.options))
        return isinstance(outcome, Refused) and outcome == self.outcome

    def _opened(self, nodes: Sequence[Node]) -> "Refusal | None":
        """This refusal, with each of `nodes` that is a call, or an If whose branch is certain, inlined."""
        graph, wanted = self.case.graph, {node.outputs for node in nodes}
        for index, node in reversed(list(enumerate(graph.nodes if self.engine else ()))):
            if node.outputs in wanted and graph.function(node):
                graph = inlined(graph, index)
            elif node.outputs in wanted and node.key == "If":
                condition = self._values[node.inputs[0]]
                if condition.lo.item() == condition.hi.item():
                    graph = inlined(graph, index, "then_branch" if condition.hi.item() else "else_branch")
        case = self.case._replace(graph=graph)
        return None if graph is self.case.graph else replace(self, case=case, expected=evaluate(case))

    @cached_property
    def _values(self) -> Mapping[str, Bounds]:
        """The bounds of every tensor. They are recomputed for a large model, which kept only its outputs."""
        values = self.expected.values
        kept = all(name in values for name in self.case.tensors())
        return values if kept else evaluate(self.case).values

    @cached_property
    def _unoptimised(self) -> Outcome | None:
        case = self.case
        optimised = self.engine is not None and case.options.optimise and self.engine.support.optimiser
        return self._run(case._replace(options=case.options._replace(optimise=False))) if optimised else None

    def _run(self, case: Case) -> Outcome | None:
        return self.engine.run(case) if self.engine else None


def _ports(values: Mapping[str, Bounds], names: set[str]) -> tuple[Port, ...]:
    return tuple([Port(name, x.dtype, (None,) * x.ndim) for name, x in values.items() if name in names])
