"""How much a published bug matters to users, and what was checked before recommending that it be filed."""

from dataclasses import dataclass
from typing import Literal

EXPORTERS = {
    "torch": "torch.onnx",
    "tf2onnx": "tf2onnx",
    "sklearn": "skl2onnx or onnxmltools",
    "quantiser": "onnxruntime's quantiser",
    "genai": "onnxruntime's transformer tools",
    "litert": "the LiteRT converter",
}
"""The mainstream exporters: the key that a record stores, and the name that a page shows."""
NO_EXPORTER = "none"


@dataclass(frozen=True)
class BugRank:
    """A judgement of a bug's case. No exporter is run to make it, so it says who made it."""

    exporter: str
    """A key of `EXPORTERS` if that exporter can write the trigger for a plausible model, or `NO_EXPORTER`."""
    labelled_by: Literal["model", "person"]
    common: bool = False
    """The exporter writes the trigger for everyday models, and ordinary inputs show the bug."""
    error: Literal["", "large", "small"] = ""
    """How wrong a wrong result is. A small error is within about 1% of the scale of the operands."""
    doubtful: bool = False
    """The specification can also be read so that the runtime is right."""

    def __post_init__(self) -> None:
        if self.exporter not in (*EXPORTERS, NO_EXPORTER):
            raise ValueError(f"the exporter must be one of {', '.join(EXPORTERS)} or {NO_EXPORTER}")
        if self.common and self.exporter == NO_EXPORTER:
            raise ValueError("a trigger that no exporter writes cannot be common")

    @property
    def minor(self) -> bool:
        return self.exporter == NO_EXPORTER or self.doubtful or (self.error == "small" and not self.common)


@dataclass(frozen=True)
class Review:
    """What was read upstream about one of the bugs to file first."""

    place: int
    """Its position in that list, from 1."""
    source: str
    """The address of the source file that was opened. It is empty if the file could not be found."""
    seen: str
    """What that file shows about the cause."""
    tracker: str
    """What a search of the tracker found."""
    threads: tuple[str, ...] = ()
    """The addresses of the threads that `tracker` mentions."""
