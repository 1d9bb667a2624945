"""Steering a campaign on Arm toward float16 and the quantised operators, whose kernels differ most."""

import re

from onnxfuzz.case.model import Case
from onnxfuzz.case.processors import on_arm
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.retype import retype
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32

_QUANTISED = re.compile("Quantize|Integer|Bits|Bnb4|^Q[A-Z]")
_KEPT = 0.1
"""The share of other cases that run anyway. Discarding a case is much cheaper than emulating it."""
_HALVED = 0.3
"""The share of the remaining cases that are converted to float16, if they are valid in it."""


def steers(source: Source) -> bool:
    """Whether to steer this campaign. One that was told what to test, or has one operator, is left alone."""
    told = source.focus or source.wanted_dtypes or source.regions
    return on_arm(source.cpus[0]) and source.max_nodes > 1 and not told


def is_favoured(case: Case) -> bool:
    return (
        any(x.dtype == FLOAT16 for x in case.tensors().values())
        or any(port.dtype == FLOAT16 for port in case.graph.outputs)
        or any(_QUANTISED.search(node.op) for node in case.graph.all_nodes())
    )


def steered(source: Source, proposal: Proposal) -> Proposal | None:
    """Return the proposal, its counterpart in float16, or None to discard it."""
    if not steers(source) or is_favoured(proposal.case) or source.rng.random() < _KEPT:
        return proposal
    if source.rng.random() > _HALVED or proposal.case.earlier:
        return None
    editor = Editor.of(proposal.case)
    retype(editor, FLOAT32, FLOAT16)
    case, expected = editor.seal()
    return Proposal(case, expected) if expected.outputs is not None and is_favoured(case) else None
