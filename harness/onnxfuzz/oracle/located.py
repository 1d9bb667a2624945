"""Where in the runtime's source a failure lies."""

from contextlib import suppress
from dataclasses import replace

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Refused
from onnxfuzz.errors import HarnessError
from onnxfuzz.native.location import OPERATOR, OPTIMISER, Location, in_message
from onnxfuzz.oracle.verdict import Verdict


def location_of(verdict: Verdict) -> Location | None:
    """Return the source location of an error or a crash. It is None for a wrong result or a hang."""
    outcome = verdict.outcome
    if isinstance(outcome, Refused):
        return in_message(outcome.message) or outcome.raised_at
    return outcome.crash.location if isinstance(outcome, Died) else None


def location_to_report(
    engine: Engine, case: Case, verdict: Verdict, optimiser: str | None
) -> Location | None:
    """The place that a minimal case's failure names, or else the kernel or optimiser at fault.

    `optimiser` is None if the case fails with optimisation off, and empty if no single optimiser is to blame.
    """
    if place := location_of(verdict):
        owner = verdict.outcome.crash.site if isinstance(verdict.outcome, Died) else ""
        inside = owner and f"::{owner}::" in f"::{place.function}::"
        return replace(place, file=_source_file(engine, owner)) if inside and not place.file else place
    if optimiser:
        return Location(_source_file(engine, optimiser), 0, optimiser, OPTIMISER)
    keys = {node.key for node in case.graph.all_nodes()}
    if optimiser is not None or len(keys) != 1:
        return None
    # An error before the run may come from the operator's importer or shape inference, and not its kernel.
    early = isinstance(verdict.outcome, Refused) and verdict.outcome.phase != "run"
    return Location("" if early else _source_file(engine, *keys), 0, case.graph.nodes[0].op, OPERATOR)


def _source_file(engine: Engine, name: str) -> str:
    with suppress(HarnessError):  # A library that cannot be read has no names.
        return engine.adapter.source_file(name, engine.supervisor.ready().libraries)
    return ""
