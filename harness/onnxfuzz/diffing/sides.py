"""The two sides of a comparison, and how their inputs and outputs correspond."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case, Graph, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.errors import BadInput
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.oracle.judge import examine


class Side(NamedTuple):
    name: str
    engine: Engine
    case: Case

    @property
    def label(self) -> str:
        cpu = self.case.options.cpu
        return f"{self.name} [{self.engine.spec}{f', {cpu}' if cpu else ''}]"

    def outputs(self) -> dict[str, Array]:
        """Run this side and return its outputs. Raises `BadInput` if the engine gives none."""
        ports, outcome = self.case.graph.outputs, self.engine.run(self.case)
        if isinstance(outcome, Returned) and len(outcome.outputs) == len(ports):
            return {port.name: x for port, x in zip(ports, outcome.outputs, strict=True)}
        verdict = examine(self.engine, self.case)
        raise BadInput(f"{self.label} gave no outputs to compare ({verdict.kind}: {verdict.detail})")


def corresponding(first: Sequence[Port], second: Sequence[Port], what: str) -> dict[str, str]:
    """Map each port of the second model to one of the first: by name, or in order where the names differ."""
    theirs, ours = [port.name for port in first], [port.name for port in second]
    left, right = [name for name in theirs if name not in ours], [name for name in ours if name not in theirs]
    if len(left) != len(right):
        raise BadInput(f"the models have different {what}s: the first has {theirs}, and the second {ours}")
    return {name: name for name in ours} | dict(zip(right, left, strict=True))


def fed_alike(first: Case, graph: Graph) -> tuple[Case, list[str]]:
    """Return a case of `graph` with the first case's feeds converted to its dtypes, and notes on the
    conversions.
    """
    names, given = corresponding(first.graph.inputs, graph.inputs, "input"), first.tensors()
    feeds, notes = [], []
    for port in graph.inputs:
        values = given[names[port.name]]
        declared = values.shape if port.shape is None else port.shape
        sizes = zip(values.shape, declared, strict=False)
        if len(declared) != values.ndim or any(isinstance(d, int) and 0 <= d != size for size, d in sizes):
            raise BadInput(
                f"input {port.name!r} has shape {list(values.shape)}, "
                f"but the second model declares {['?' if size is None else size for size in declared]}"
            )
        if values.dtype != port.dtype:
            notes.append(f"input {port.name!r} was converted to {port.dtype} for the second model")
            values = _converted(values, port)
        feeds.append(values)
    return Case(graph, tuple(feeds), first.options), notes


def _converted(values: Array, port: Port) -> Array:
    """Convert a feed.

    Floats are rounded and may overflow, as they would in real use. Integers must stay exact.
    """
    if any(values.dtype in kind and port.dtype in kind for kind in (FORMATS, LIMITS)):
        with np.errstate(all="ignore"):
            result = values.astype(port.dtype)
        if port.dtype in FORMATS or np.array_equal(result, values):
            return result
    raise BadInput(
        f"input {port.name!r} is {values.dtype} for the first model, "
        f"and the second declares {port.dtype}, which cannot hold its values"
    )
