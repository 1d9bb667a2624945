"""What `diff` found. An error is relative to the first side, and is infinite where it has no measure."""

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
    """What a number cannot say: that the shapes differ, or that one side has NaN."""


@dataclass(frozen=True)
class TensorError:
    """A tensor of the second side that was matched with one of the first."""

    name: str
    counterpart: str
    """Its name on the first side."""
    node: Culprit
    """The node of the second side that answers for it."""
    error: float
    """How far apart the two are, with all the error that came before them."""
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
    """In the order of the second side's graph."""
    node: Culprit | None
    """Where the two first part."""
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
        """For `--json`. JSON has no infinity, so such an error is written as the largest float."""
        document: dict[str, Any] = json.loads(
            json.dumps(asdict(self)), parse_constant=lambda _: sys.float_info.max
        )
        return document
