"""An error about the branch of an If that does not run. It may name any operator of that branch."""

from onnxfuzz.generate.editor import Editor
from onnxfuzz.ops.evaluate import NEVER_RUN
from onnxfuzz.oracle.live_branches import with_live_branches
from onnxfuzz.triage.cause import Cause, Condition, Kind
from onnxfuzz.triage.experiment import Experiment

_DEAD_BRANCH = Condition(Kind.HAZARD, "If", NEVER_RUN)


def is_error_of_dead_branch(failure: Experiment, cause: Cause) -> bool:
    """Whether both are errors about a dead branch that does not fit its operands.

    The failure must end when a copy of the branch that runs takes the place of each such branch.
    """
    if (
        cause.trigger != (_DEAD_BRANCH,)
        or cause.site.passes
        or not cause.symptom == failure.manner[0] == "error"
    ):
        return False
    case = failure.example.case
    if (nodes := with_live_branches(case)) is None:
        return False
    editor = Editor.of(case)
    editor.nodes = list(nodes)
    after = failure.changed(editor)
    return after is not None and not after.fails
