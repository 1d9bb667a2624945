"""Judging a Loop or a Scan trip by trip, each trip from the engine's own carried values.

Our kernel drives the loop, so trip counts, conditions, axes and directions follow the specification. Instead
of evaluating the body, it is given the engine's results for that trip, once those have been judged.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnxfuzz.case.containers import container, optional_of
from onnxfuzz.case.model import Array, Case, Graph, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels import control
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.checks import check_schema
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.nesting import edited
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.agreement import agreement, draws_at_random
from onnxfuzz.oracle.compare import compare
from onnxfuzz.oracle.exposing import Exposer, NotExposed, Recorded, is_finite
from onnxfuzz.oracle.passes import passed, under
from onnxfuzz.oracle.recording import Recording, record
from onnxfuzz.oracle.verdict import Verdict

JudgeTrip = Callable[[Recorded], Verdict]
"""Judges the body, as a model of its own, from the tensors of one trip."""


def by_trips(engine: Engine, part: Case, outcome: Returned, judge_trip: JudgeTrip) -> Verdict | None:
    """Judge a region that ends in one Loop or Scan and otherwise holds only Constant nodes.

    Return None if there was no trip, or if the trips cannot be followed.
    """
    try:
        with np.errstate(all="ignore"):
            trips = _Trips(engine, part, judge_trip)
            results = trips.drive()
    except _WrongTrip as wrong:
        return replace(wrong.verdict, outcome=outcome)
    except (InvalidOperands, CannotJudge, NotExposed):
        return None
    return trips.verdict(results, outcome) if trips.verdicts else None


class _WrongTrip(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class _Trips:
    """Stands in for the loop's body when our kernel calls it. See `kernels.control.Body`."""

    def __init__(self, engine: Engine, part: Case, judge_trip: JudgeTrip) -> None:
        self.engine, self.judge_trip = engine, judge_trip
        self.part = _without_constant_nodes(part)
        self.node = self.part.graph.nodes[0]
        if "body" not in self.node.graphs:
            raise InvalidOperands("it has no body")
        self.graph = _with_own_outputs(self.node.graphs["body"])
        self.leaves = self.part.tensors()
        self.verdicts: list[Verdict] = []
        self.exposer: Exposer | None = None
        """The exposer of the body as a model of its own, made on the first trip."""
        self.shown: list[str] = []
        self.recording: Recording | None = None
        self._loaded: Graph | None = None

    def drive(self) -> tuple[Bounds, ...]:
        """Return the outputs that the loop must give, assuming the engine's results for each trip."""
        node, graph = self.node, self.part.graph
        context: dict[str, Any] = {"body": self, "outputs": len(node.outputs)}
        if node.key == "Scan":
            context["opset"] = graph.opset
        operands = [Bounds.exactly(self.leaves[name]) if name else None for name in node.inputs]
        check_schema(node, graph.opset, tuple([None if x is None else x.dtype for x in operands]))
        kernel = control.loop if node.key == "Loop" else control.scan
        results = dict(zip(node.outputs, kernel(*operands, **{**node.attrs, **context}), strict=True))
        if self.recording is not None and self.recording.trips > len(self.verdicts):
            raise self._miscounted(f"should have stopped after {len(self.verdicts)}")
        return tuple(results[port.name] for port in graph.outputs)

    def skip(self, *inputs: Bounds) -> None:
        return None

    def __call__(self, *inputs: Bounds) -> list[Bounds]:
        trip, case = len(self.verdicts), self._as_model(inputs)
        if self.exposer is None:
            self.exposer = Exposer(self.engine, case, {}, branches=False)
            self.shown = sorted(self.exposer.showable(fused=True))
            first = self.exposer.show(self.shown)
            self.recording = record(self.engine, self.part, self.exposer.case.graph, first)
        graph = self.exposer.case.graph
        case = case._replace(graph=edited(graph, inputs=case.graph.inputs))
        if self.recording is None:
            values = self._replayed(case)
        elif trip < self.recording.trips:
            values = self.recording.trip(trip)
        else:
            raise self._miscounted("should have gone on")
        verdict = self.judge_trip(Recorded(self.engine, case, values, self.exposer.origins))
        if verdict.is_finding:
            detail = f"the first wrong trip is {trip}: {verdict.detail}"
            verdict = replace(verdict, detail=detail, expected=None, worst=None, node=None)
            # A trade that loses too much must not hide a bug in a later trip.
            if not verdict.trade:
                raise _WrongTrip(verdict)
        self.verdicts.append(replace(verdict, outcome=None, expected=None))
        return [Bounds.exactly(values[port.name]) for port in graph.outputs]

    def _as_model(self, inputs: Sequence[Bounds]) -> Case:
        """Return the body as a case with these inputs. What it reads from outside stays fed or constant."""
        body, outer = self.graph, self.part.graph
        if len(inputs) != len(body.inputs):
            raise InvalidOperands("the body has another number of inputs")
        feeds = {
            port.name: _as_declared(port, _values(x)) for port, x in zip(body.inputs, inputs, strict=True)
        }
        constants = {name: x for name, x in body.constants.items() if name not in feeds}
        for name in body.outer_names():
            (constants if name in outer.constants else feeds)[name] = self.leaves[name]
        ports = tuple([Port(name, x.dtype, None if x.dtype.names else x.shape) for name, x in feeds.items()])
        outputs = tuple([port._replace(shape=None) for port in body.outputs])
        graph = edited(outer, nodes=body.nodes, inputs=ports, constants=constants, outputs=outputs)
        return Case(graph, tuple(feeds.values()), self.part.options)

    def _replayed(self, case: Case) -> dict[str, Array]:
        """Run one trip outside the loop, and return its tensors.

        Trips with the same shapes share one load.
        """
        assert self.exposer is not None
        if self._loaded is None or self._loaded.inputs != case.graph.inputs:
            own = {port.name: port for port in case.graph.outputs}
            outputs = [own.get(name) or Port(name, self.exposer.dtype(name), None) for name in self.shown]
            self._loaded = edited(case.graph, outputs=tuple(outputs))
        outcome = self.engine.run(case._replace(graph=self._loaded))
        if not isinstance(outcome, Returned) or len(outcome.outputs) != len(self.shown):
            raise NotExposed("the engine does not run the body as a model of its own")
        return {name: x.copy() for name, x in zip(self.shown, outcome.outputs, strict=True)}

    def _miscounted(self, should: str) -> _WrongTrip:
        assert self.recording is not None
        detail = f"it made {self.recording.trips} trips, and by its own count and conditions {should}"
        return _WrongTrip(Verdict("mismatch", detail, "wrong value"))

    def verdict(self, results: tuple[Bounds, ...], outcome: Returned) -> Verdict:
        """Check that the loop's outputs are those of its trips. Call this once no trip has shown a bug."""
        assert self.exposer is not None
        if self.recording is not None and (wrong := compare(results, Returned(self.recording.outputs))):
            detail = f"every trip is right, but the outputs are not those of the trips: {wrong.detail}"
            return Verdict("mismatch", detail, wrong.symptom, outcome=outcome)
        if traded := next((one for one in self.verdicts if one.trade), None):
            return replace(traded, outcome=outcome)
        verdict = passed(tightness.mean([one.share for one in self.verdicts]), outcome)
        if compare(results, outcome) is not None:
            verdict = self._unlike_plain_run(list(map(_values, results)), outcome) or verdict
        elif loose := [(trip, one) for trip, one in enumerate(self.verdicts) if one.kind != "ok"]:
            trip, first = loose[0]
            why = first.detail.partition("; under the reading")[0]
            verdict = replace(verdict, detail=f"{len(loose)} trips are loose, first trip {trip}: {why}")
        return under(verdict, frozenset(name for one in self.verdicts for name in one.readings))

    def _unlike_plain_run(self, judged: Sequence[Array], outcome: Returned) -> Verdict | None:
        """A verdict if the plain run's results are too far from those of the judged trips, or else None."""
        assert self.exposer is not None
        if draws_at_random(self.part.graph):
            return None
        agreed = agreement(self.engine, self.part, judged, outcome)
        if agreed.kind == "ok":
            return None
        steady = self.exposer.is_smooth(range(len(self.exposer.case.graph.nodes))) and all(
            one.share.defined == 1 for one in self.verdicts
        )
        if agreed.is_finding and steady and all(map(is_finite, (*judged, *outcome.outputs))):
            detail = f"each trip is right when its results are shown, but not otherwise: {agreed.detail}"
            return replace(agreed, detail=detail)
        why = "the results change when those of each trip are shown, as rounding may explain"
        return Verdict("unchecked", why, outcome=outcome)


def _values(x: Bounds) -> Array:
    """The tensor or the container that exact bounds were made from."""
    if isinstance(x, Parts):
        return container(x.dtype, [_values(part) for part in x.parts])
    return np.array(x.lo, x.dtype, order="C")


def _as_declared(port: Port, values: Array) -> Array:
    """Wrap a plain value in an optional, if the body declares that input as an optional."""
    return container(port.dtype, [values]) if port.dtype == optional_of(values.dtype) else values


def _without_constant_nodes(part: Case) -> Case:
    *constants, loop = part.graph.nodes
    if not constants:
        return part
    known = evaluate(
        Case(edited(part.graph, nodes=tuple(constants), inputs=(), constants={}, outputs=()), ())
    )
    if known.outputs is None:
        raise CannotJudge("an operand is not known")
    folded = {name: _values(x) for name, x in known.values.items()}
    return part._replace(
        graph=edited(part.graph, nodes=(loop,), constants={**part.graph.constants, **folded})
    )


def _with_own_outputs(body: Graph) -> Graph:
    """Add Identity nodes to the body so that each output is a distinct node result, as a model needs."""
    nodes, outputs = list(body.nodes), []
    free = {name for node in nodes if node.key != "Constant" for name in node.outputs}
    for position, port in enumerate(body.outputs):
        name = port.name if port.name in free else f"{port.name}/output {position}"
        if name != port.name:
            nodes.append(Node("Identity", (port.name,), (name,), {}))
        free.discard(name)
        outputs.append(port._replace(name=name))
    return edited(body, nodes=tuple(nodes), outputs=tuple(outputs))
