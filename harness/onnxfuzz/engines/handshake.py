"""The fuzzer's half of an engine's start: learn what the runtime offers, and have its coverage set up."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.engines.adapter import START_VARIABLE, Support, start_seconds
from onnxfuzz.engines.process import Process
from onnxfuzz.engines.wire import Message
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.native.blocks import BLOCK, Blocks, blocks_of
from onnxfuzz.native.coverage import NO_BLOCKS, Coverage, Part
from onnxfuzz.native.hits import Hits

_FRAME = re.compile(r'File "([^<].*)", line (\d+) in (\S+)')


class Started(NamedTuple):
    version: str
    support: Support
    optimisers: list[str]
    libraries: list[Path]
    coverage: Coverage | None
    coverage_note: str
    counters: int
    """How many inline counters the runtime has."""


class NotStarted(Exception):
    """The engine did not start. The arguments are the cause, and whether that is a missing module."""


def shake_hands(
    process: Process, hits: int | None, no_handlers: str, warm_up: Callable[[Process], Message | None]
) -> Started:
    """Wait for the runtime to start, and set up its coverage.

    `hits` is the descriptor in which to record coverage, or None. `no_handlers` says why our signal handlers
    are missing, if they are.
    """
    _, version, claims, optimisers, paths, counters, scripts = _expect(process, "started", "its import")
    support, libraries = Support(**{**claims, "opsets": range(*claims["opsets"])}), list(map(Path, paths))
    parts: list[Part] = []

    def total() -> int:
        return parts[-1].span.stop if parts else 0

    for name, size in [("inline counters", counters)] * bool(counters) + scripts:
        parts.append(Part(name, Blocks(NO_BLOCKS, np.full(size, BLOCK, np.uint8)), total()))
    note = no_handlers if libraries and hits is not None else ""
    for library in () if note or hits is None else libraries:
        try:
            parts.append(Part(library.name, blocks_of(library), total(), library))
        except HarnessError as error:
            note = str(error)
    breakpoints = [(str(p.library), p.blocks.offsets.tobytes(), p.first) for p in parts if p.library]
    process.channel.send(("arm", total(), breakpoints, warm_up(process)))
    _, refusal = _expect(process, "ready", "its first model")
    if hits is not None and not total():
        note = note or "the engine names no library"
    usable = total() and not (refusal and len(parts) == len(breakpoints))
    reached = Coverage(Hits(hits, total()), parts) if hits is not None and usable else None
    return Started(version, support, optimisers, libraries, reached, refusal or note, counters)


def _expect(process: Process, kind: str, what: str) -> Message:
    try:
        given = start_seconds()
    except BadInput as error:
        raise NotStarted(str(error), False) from None
    given *= process.slowdown
    message = process.wait(given)
    if message[0] == "failed":
        raise NotStarted(*message[1:])
    if message[0] != kind:
        frame = _FRAME.search(process.stuck_at())
        place = f", at line {frame[2]} of {frame[1]}" if frame else ""
        raise NotStarted(
            f"{what} had not finished after {given} s{place}. {START_VARIABLE} allows more", False
        )
    return message
