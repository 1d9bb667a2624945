"""Recognising an error about the branch of an If that does not run, whichever operator it names."""

from onnxfuzz.generate.editor import Editor
from onnxfuzz.ops.evaluate import NEVER_RUN
from onnxfuzz.oracle.live_branches import without_dead_graphs
from onnxfuzz.triage.cause import Cause, Condition, Kind
from onnxfuzz.triage.experiment import Experiment

_DEAD_BRANCH = Condition(Kind.HAZARD, "If", NEVER_RUN)


def is_error_of_dead_branch(failure: Experiment, cause: Cause) -> bool:
    """Whether both are errors about a dead branch that does not fit its operands.

    The failure must end when the doubtful graphs that never run are replaced.
    """
    if (
        cause.trigger != (_DEAD_BRANCH,)
        or cause.site.passes
        or not cause.symptom == failure.manner[0] == "error"
    ):
        return False
    if (cleared := without_dead_graphs(failure.example.case)) is None:
        return False
    after = failure.changed(Editor.of(cleared))
    return after is not None and not after.fails
