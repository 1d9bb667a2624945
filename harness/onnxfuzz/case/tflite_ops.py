"""How TFLite's operators are written as nodes. Workers import this, so it needs only the standard library.

A node has the operator's own inputs in their own order, and its options as attributes.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

DOMAIN = "tflite"
DIV = "TfliteDiv"
LSTM = "TfliteLSTM"
BIDIRECTIONAL_LSTM = "TfliteBidirectionalLSTM"
MODEL = "TfliteModel"
"""A whole file that we cannot judge. Its attribute `model` holds the bytes."""

FROM_ONNX = {"Div": ("float32", "int32"), "Mod": ("int8", "int16", "int32", "int64")}
"""The ONNX operators that TFLite can run, with their dtypes.

TFLite divides narrower integers as quantised ones, and has only the Mod with the divisor's sign.
"""
QUANTISED = ("uint8", "int8", "int16")
FUSED_LIMITS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU6": (0.0, 6.0),
}
"""The fused activations that only clamp."""
ACTIVATIONS = (*FUSED_LIMITS, "TANH")
"""In the order of the schema's enum."""
LSTM_DEFAULTS = {
    "activation": "TANH",
    "cell_clip": 0.0,
    "proj_clip": 0.0,
    "time_major": 1,
    "merge_outputs": 0,
}

GATES = ("input", "forget", "cell", "output")
_CELL = (
    *(f"input_to_{gate}" for gate in GATES),
    *(f"recurrent_to_{gate}" for gate in GATES),
    *(f"cell_to_{gate}" for gate in GATES if gate != "cell"),
    *(f"{gate}_bias" for gate in GATES),
    "projection",
    "projection_bias",
)
STATES = ("output_state", "cell_state")
SIDES = {LSTM: ("",), BIDIRECTIONAL_LSTM: ("fw_", "bw_")}
"""What the names of each direction's operands start with."""


def _both(names: Sequence[str]) -> list[str]:
    return [side + name for side in SIDES[BIDIRECTIONAL_LSTM] for name in names]


OPERANDS = {
    LSTM: ("input", *_CELL, *STATES, *(f"{gate}_norm" for gate in GATES)),
    BIDIRECTIONAL_LSTM: (
        *("input", *_both(_CELL), *_both(STATES)),
        *("aux_input", *_both([f"aux_to_{gate}" for gate in GATES])),
    ),
}
_ALWAYS = re.compile(r"input|(.w_)?((input|recurrent)_to_(forget|cell|output)|(forget|cell|output)_bias)")
REQUIRED = frozenset(name for names in OPERANDS.values() for name in names if _ALWAYS.fullmatch(name))


def in_use(op: str, inputs: Sequence[T | None]) -> dict[str, T]:
    """The operands of an LSTM that count, by name.

    TFLite wants all of a feature's tensors or none. If a node lacks one of them, the feature is off and its
    other tensors are left out of the model. So dropping any one operand leaves a valid case, which the
    minimiser relies on.
    """
    given = {name: value for name, value in zip(OPERANDS[op], inputs, strict=False) if value}

    def all_or_none(names: list[str], *needs: str) -> None:
        if not all(name in given for name in (*names, *needs)):
            for name in names:
                given.pop(name, None)

    auxiliary = []
    for side in SIDES[op]:
        input_gate = [f"{side}input_to_input", f"{side}recurrent_to_input", f"{side}input_bias"]
        all_or_none(input_gate)
        for name in ("cell_to_input", "input_norm", "aux_to_input"):
            all_or_none([side + name], input_gate[0])
        gates = GATES if input_gate[0] in given else GATES[1:]
        all_or_none([f"{side}cell_to_{gate}" for gate in gates if gate != "cell"])
        all_or_none([f"{side}{gate}_norm" for gate in gates])
        all_or_none([f"{side}projection_bias"], f"{side}projection")
        auxiliary += [f"{side}aux_to_{gate}" for gate in gates]
    all_or_none(auxiliary, "aux_input")
    return given


class LstmState(NamedTuple):
    """An LSTM's state. It is a variable tensor, to which a file cannot give a value. Tensors are indices."""

    variable: int
    initial: int
    """The tensor to copy into it before a run, or -1 for zeros."""
    sizes: Sequence[Sequence[int]]
    """Per axis, the tensor and axis that have its size."""


class Notes(NamedTuple):
    """What is needed to run a `.tflite` file that we wrote. It is kept in the file's description."""

    states: Sequence[LstmState] = ()
    ieee: Sequence[int] = ()
    """The operands of a float Div that came from ONNX."""

    def text(self) -> str:
        return f"onnxfuzz 1 {json.dumps(self, separators=(',', ':'))}"


def read_notes(model: bytes) -> Notes:
    """Read the notes from the description at the front of our files. Other files give empty notes."""
    found = re.search(rb"onnxfuzz 1 (\[[-\d\[\],]*\])\0", model[:4096])
    if found is None:
        return Notes()
    states, ieee = json.loads(found[1])
    return Notes([LstmState(*state) for state in states], ieee)
