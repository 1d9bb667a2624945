"""The result of `diff`. Errors are relative to the first side, and infinite where they cannot be measured."""

import json
import sys
from dataclasses import asdict, dataclass
from typing import Any

from onnxfuzz.oracle.verdict import Culprit


@dataclass(frozen=True)
class OutputError:
    name: str
    error: float
    largest: float
    """The largest absolute difference of an element."""
    differs: bool
    note: str = ""
    """A difference that is not a number, such as different shapes, or NaN on one side."""


@dataclass(frozen=True)
class TensorError:
    """A tensor of the second side that was matched with one of the first."""

    name: str
    counterpart: str
    """Its name on the first side."""
    node: Culprit
    """The node of the second side to which this tensor's error is attributed."""
    error: float
    """How far apart the two tensors are, including the error from all earlier nodes."""
    added: float
    """How far apart they are when both are computed from the first side's operands."""
    note: str = ""


@dataclass(frozen=True)
class Reason:
    """One reason why the outputs differ."""

    blame: str | None
    """It is "model" or "engine", or None if the judge could not tell."""
    kind: str
    """It is "computation", "precision", "kernel" or "unknown"."""
    node: Culprit | None
    side: str
    """The label of the side that `node` belongs to."""
    detail: str


@dataclass(frozen=True)
class Comparison:
    differs: bool
    outputs: tuple[OutputError, ...]
    tensors: tuple[TensorError, ...]
    """The matched tensors, in the order of the second side's graph."""
    node: Culprit | None
    """The node at which the two sides first differ."""
    blame: str | None
    reasons: tuple[Reason, ...]
    """The first one gives `node` and `blame`."""
    first: str
    second: str
    """The labels of the two sides, such as "model.onnx [onnxruntime]"."""
    tolerance: float
    notes: tuple[str, ...] = ()

    @property
    def detail(self) -> str:
        return " ".join(reason.detail for reason in self.reasons)

    def worst(self, count: int = 5) -> list[TensorError]:
        """The tensors whose nodes add the most error."""
        return sorted((x for x in self.tensors if x.added > 0), key=lambda x: -x.added)[:count]

    def document(self) -> dict[str, Any]:
        """Return the result for `--json`.

        JSON has no infinity, so an infinite error becomes the largest float.
        """
        document: dict[str, Any] = json.loads(
            json.dumps(asdict(self)), parse_constant=lambda _: sys.float_info.max
        )
        return document
