"""Coverage of the parts of a runtime written in Python. Each line of a function counts as a block."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from onnxfuzz.native.hits import Hits


class Lines:
    def __init__(self, sources: list[str]) -> None:
        """`sources` are files, or folders of them."""
        self.parts: list[tuple[str, int]] = []
        """The name and the number of lines of each source."""
        self._blocks: dict[str, dict[int, int]] = {}
        total = 0
        for source in map(Path, sources):
            first = total
            for file in map(str, sorted(source.rglob("*.py")) if source.is_dir() else [source]):
                try:
                    module = SourceFileLoader("covered", file).get_code("covered")
                except (SyntaxError, OSError):
                    continue
                lines = sorted(set(_function_lines(module))) if module else []
                self._blocks[file] = {line: total + index for index, line in enumerate(lines)}
                total += len(lines)
            self.parts.append((f"{source.parent.name}/{source.name}", total - first))

    def trace(self, hits: Hits, first: int, status: memoryview) -> None:
        """From now on, log each line when it is first reached. `status[0]` is the current run."""
        blocks, seen = self._blocks, hits.seen.data

        def on_line(frame: FrameType, event: str, _: object) -> Any:
            block = blocks[frame.f_code.co_filename].get(frame.f_lineno)
            if block is not None and not seen[first + block]:
                hits.add(first + block, status[0])
            return on_line

        sys.settrace(lambda frame, event, _: on_line if frame.f_code.co_filename in blocks else None)


def _function_lines(code: CodeType) -> Iterator[int]:
    if code.co_flags & inspect.CO_OPTIMIZED:  # The bodies of modules and classes run at import.
        yield from (line for _, _, line in code.co_lines() if line and line > code.co_firstlineno)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _function_lines(constant)
