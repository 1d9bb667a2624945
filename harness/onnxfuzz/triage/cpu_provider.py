"""Whether a provider's failure is really a failure of the CPU provider, or of the code that they share."""

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Outcome, Returned
from onnxfuzz.oracle.compare import identical
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.probe import Probe

_ROUNDING = 0.01
"""The relative difference that is allowed between two providers' versions of one wrong result."""


def on_the_cpu_provider(engine: Engine, failure: Experiment) -> Experiment | None:
    """The same case on the build's CPU provider, if `engine` is a provider and both fail in the same way.

    Each may have a flaw of its own in one operator, so the same symptom is not enough. They must give the
    same error or the same wrong result, or die at the same instruction. Hangs and trades are not compared.
    """
    verdict = failure.verdict
    if verdict.kind == "hang" or verdict.trade or (cpu := engine.cpu_provider) is None:
        return None
    other = Experiment(Probe(cpu, failure.example.case), failure.example)
    # The source location is left out, because on a plugin it is not known for a crash in the runtime itself.
    same = other.manner[:2] == failure.manner[:2] and _agree(verdict.outcome, other.verdict.outcome)
    return other if same else None


def _agree(ours: Outcome | None, theirs: Outcome | None) -> bool:
    if isinstance(ours, Died) and isinstance(theirs, Died):
        return (ours.crash.module, ours.crash.offset) == (theirs.crash.module, theirs.crash.offset)
    if isinstance(ours, Returned) and isinstance(theirs, Returned):
        return len(ours.outputs) == len(theirs.outputs) and all(map(_close, ours.outputs, theirs.outputs))
    return True  # `manner` has already compared the messages of two errors.


def _close(ours: Array, theirs: Array) -> bool:
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    if ours.dtype.kind == "f":
        return bool(np.allclose(ours, theirs, rtol=_ROUNDING, atol=0, equal_nan=True))
    return identical([ours], [theirs])
