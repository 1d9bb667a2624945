"""The fuzzer's half of an engine's start: learn what the runtime offers, and have its coverage set up."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.engines.adapter import Support
from onnxfuzz.engines.process import Process
from onnxfuzz.engines.wire import Message
from onnxfuzz.errors import HarnessError
from onnxfuzz.native.blocks import BLOCK, blocks_of
from onnxfuzz.native.coverage import Coverage
from onnxfuzz.native.hits import Hits

_START_SECONDS = 300


class Started(NamedTuple):
    version: str
    support: Support
    optimisers: list[str]
    coverage: Coverage | None
    coverage_note: str
    counters: int
    """How many inline counters the runtime has."""


class NotStarted(Exception):
    """Its arguments are the cause, and whether that is a missing module."""


def shake_hands(
    process: Process, coverage: bool, no_handlers: str, warm_up: Callable[[], Message | None]
) -> Started:
    """`no_handlers` says why the worker lacks our signal handlers, if it does."""
    _, version, claims, optimisers, libraries, counters, scripts = _expect(process, "started")
    support = Support(**{**claims, "opsets": range(*claims["opsets"])})
    own = [("inline counters", counters)] if counters else []
    parts: list[tuple[str, Array]] = [(name, np.full(size, BLOCK, np.uint8)) for name, size in own + scripts]
    note = no_handlers if libraries else ""
    breakpoints = []
    for library in () if note else libraries:
        try:
            blocks = blocks_of(Path(library))
        except HarnessError as error:
            note = str(error)
            continue
        breakpoints.append((library, blocks.offsets.tobytes(), sum(len(kinds) for _, kinds in parts)))
        parts.append((Path(library).name, blocks.kinds))
    total = sum(len(kinds) for _, kinds in parts)
    process.channel.send(("arm", total, breakpoints, warm_up()))
    _, refusal = _expect(process, "ready")
    if coverage and not total:
        note = note or "the engine names no library"
    usable = total and not (refusal and len(parts) == len(breakpoints))
    reached = Coverage(Hits(process.hits, total), parts) if usable else None
    return Started(version, support, optimisers, reached, refusal or note, counters)


def _expect(process: Process, kind: str) -> Message:
    message = process.wait(_START_SECONDS)
    if message[0] == "failed":
        raise NotStarted(*message[1:])
    if message[0] != kind:
        raise NotStarted(f"it was not ready after {_START_SECONDS} s", False)
    return message
