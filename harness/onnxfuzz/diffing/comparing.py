"""Runs a comparison: the outputs, then the judge on both sides if they differ, then the inner tensors."""

from onnxfuzz.diffing.blame import judged, reasons
from onnxfuzz.diffing.measure import gap
from onnxfuzz.diffing.result import Comparison, OutputError, Reason
from onnxfuzz.diffing.sides import Side, corresponding
from onnxfuzz.diffing.tracing import Tracer, TraceStep
from onnxfuzz.oracle.agreement import draws_at_random
from onnxfuzz.oracle.exposing import Exposer, NotExposed
from onnxfuzz.oracle.pairing import Sketched
from onnxfuzz.oracle.regions import Progress


def compare_sides(
    first: Side, second: Side, tolerance: float, progress: Progress | None = None
) -> Comparison:
    a, b = first.case.graph, second.case.graph
    ends = corresponding(a.outputs, b.outputs, "output")
    ports = corresponding(a.inputs, b.inputs, "input") | ends
    outputs = _outputs(first, second, ends, tolerance)
    differs = any(output.differs for output in outputs)
    notes = [f"{ours!r} is taken to be {theirs!r}" for ours, theirs in ports.items() if ours != theirs]
    one: Sketched | None
    other: Sketched | None
    try:
        one, other = (_shown(side, first.engine is second.engine and a is not b) for side in (first, second))
    except NotExposed as error:
        one = other = None
        notes.append(f"only the outputs were compared, since {error}")
    verdicts = (judged(first, one, progress), judged(second, other, progress)) if differs else None
    wrong = (verdicts[0].places, verdicts[1].places) if verdicts else ((), ())
    steps: list[TraceStep] = []
    try:
        steps = Tracer(one, other, ports, wrong).steps(progress) if one and other else []
    except NotExposed as error:
        notes.append(f"only the outputs were compared, since {error}")
    found = reasons(*verdicts, steps) if verdicts else []
    if found and (not steps or draws_at_random(a) or draws_at_random(b)):
        why = "the model draws random numbers" if steps else "the tensors inside could not be compared"
        unknown = Reason(None, "unknown", None, second.label, f"The cause is not known, since {why}.")
        found = [x for x in found if x.blame == "engine" or x.kind == "computation"] or [unknown]
    if found and found[0].blame:
        notes += [f"{x.side.label} was not fully judged: {x.unjudged}" for x in verdicts or () if x.unjudged]
    node, blame = (found[0].node, found[0].blame) if found else (None, None)
    tensors = tuple([step.tensor for step in steps])
    return Comparison(
        differs,
        outputs,
        tensors,
        node,
        blame,
        tuple(found),
        first.label,
        second.label,
        tolerance,
        tuple(notes),
    )


def _outputs(first: Side, second: Side, ends: dict[str, str], tolerance: float) -> tuple[OutputError, ...]:
    theirs, ours, outputs = first.outputs(), second.outputs(), []
    for name, values in ours.items():
        error, largest, note, discrete = gap(theirs[ends[name]], values)
        outputs.append(OutputError(name, error, largest, error > (0 if discrete else tolerance), note))
    return tuple(outputs)


def _shown(side: Side, as_written: bool) -> Sketched:
    """Expose a side's inner tensors.

    With `as_written`, which is for comparing two models, the optimiser is off; the judge checks the optimiser
    separately.
    """
    case = side.case
    if as_written and side.engine.support.optimiser:
        case = case._replace(options=case.options._replace(optimise=False))
    return Sketched(Exposer(side.engine, case, {}))
