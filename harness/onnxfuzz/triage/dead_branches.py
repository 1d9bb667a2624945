"""An error about the branch of an If that does not run. It may name any operator of that branch."""

from onnxfuzz.generate.editor import Editor
from onnxfuzz.ops.evaluate import NEVER_RUN
from onnxfuzz.ops.nesting import edited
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
    case, expected = failure.example
    doubtful = {node.outputs for node, hazard in expected.hazards if hazard == NEVER_RUN}
    editor, replaced = Editor.of(case), False
    for index, node in enumerate(editor.nodes):
        if node.key == "If" and node.outputs in doubtful:
            live = node.graphs["then_branch" if expected.values[node.inputs[0]].hi.item() else "else_branch"]
            editor.nodes[index] = node._replace(attrs={"then_branch": live, "else_branch": edited(live)})
            replaced = True
    after = failure.changed(editor) if replaced else None
    return after is not None and not after.fails
