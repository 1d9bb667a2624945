"""The loop of a forked worker. It is the hot path: per run it copies, calls and compares, and little else."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Options
from onnxfuzz.engines import wire
from onnxfuzz.engines.adapter import Adapter, Runner, Unsupported
from onnxfuzz.engines.wire import STATUS_PHASE, STATUS_RUN, Channel, Message, Packed
from onnxfuzz.native.guard import Guarded

_MESSAGE_LIMIT = 4000


class Server:
    def __init__(self, adapter: Adapter, status: memoryview) -> None:
        self.after_run: Callable[[int], None] | None = None
        self._adapter, self._status = adapter, status
        self._runner: Runner | None = None
        self._guarded = Guarded()
        adapter.enter = self._enter

    def serve(self, channel: Channel) -> None:
        """Answer requests until the channel ends, which raises EOFError."""
        while True:
            request = channel.receive()
            if os.lseek(2, 0, os.SEEK_CUR):  # What a crash leaves there must be its own case's.
                os.ftruncate(2, 0)
                os.lseek(2, 0, os.SEEK_SET)
            if request[0] == "crash":
                self._status[STATUS_PHASE] = wire.RUN
                self._guarded.place(0, 0)[0].read_byte()  # The first byte is in a guard page.
            channel.send((self.optimise if request[0] == "optimise" else self.answer)(*request[1:]))

    def optimise(self, model: bytes, options: tuple[Any, ...], path: str) -> Message:
        self._runner = None
        self._status[STATUS_PHASE] = wire.LOAD
        reply: Message = ("saved",)
        try:
            self._adapter.save_optimised(model, Options(*options), path)
        except Exception as error:
            reply = self._refusal(error)
        self._status[STATUS_PHASE] = wire.IDLE
        return reply

    def answer(
        self,
        model: bytes | None,
        names: Sequence[str],
        options: tuple[Any, ...],
        count: int,
        stacks: Sequence[Packed],
        release: bool,
    ) -> Message:
        """Load `model`, or keep the last one if it is None, and run it on each of `count` sets of feeds."""
        status = self._status
        status[STATUS_RUN] = 0
        try:
            if model is not None:
                status[STATUS_PHASE] = wire.RELEASE
                self._runner = None
                status[STATUS_PHASE] = wire.LOAD
                self._runner = self._adapter.load(model, names, Options(*options))
            status[STATUS_PHASE] = wire.RUN
            reply = self._run(count, stacks, options[3])
        except BaseException as error:
            reply = self._refusal(error)
            if self.after_run:
                self.after_run(0)
        if release:
            self._runner = None
        status[STATUS_PHASE] = wire.IDLE
        return reply

    def _run(self, count: int, stacks: Sequence[Packed], repeats: int) -> Message:
        runner, status, after_run = self._runner, self._status, self.after_run
        assert runner is not None
        feeds: list[Array] = []
        slots, strings = [], []
        for position, (code, shape, data) in enumerate(stacks):
            if code == "|O":
                strings.append((position, wire.unpack(code, shape, data)))
                feeds.append(strings[-1][1])
                continue
            size = len(data) // count
            memory, start, end = self._guarded.place(position, size)
            feeds.append(np.ndarray(shape[1:], wire.dtype_of(code), memory, start))
            slots.append((position, memory, slice(start, end), data, size))

        results: list[Any] = []
        clobbered: dict[int, tuple[int, ...]] = {}
        clean = not strings
        pack = wire.pack
        for run in range(count):
            status[STATUS_RUN] = run
            for _, memory, span, data, size in slots:
                memory[span] = data[run * size : run * size + size]
            for position, stack in strings:
                feeds[position] = stack[run, ...]
            try:
                if repeats > 1:
                    for _ in range(repeats - 1):
                        runner(feeds)
                results.append([pack(o if type(o) is np.ndarray else _tensor(o)) for o in runner(feeds)])
            except BaseException as error:  # A Rust panic is no Exception.
                results.append(self._refusal(error))
                clean = False
            for position, memory, span, data, size in slots:
                if not data.startswith(memory[span], run * size):
                    clobbered[run] = (*clobbered.get(run, ()), position)
                    clean = False
            if after_run:
                after_run(run)
        stacked = _stack(results) if clean else None
        return ("each", results, clobbered) if stacked is None else ("stacked", stacked)

    def _enter(self, phase: str) -> None:
        self._status[STATUS_PHASE] = wire.PHASES.index(phase)

    def _refusal(self, error: BaseException) -> Message:
        text = str(error) if isinstance(error, Unsupported) else f"{type(error).__name__}: {error}"
        text = text.encode("utf-8", "replace").decode().strip()
        if len(text) > _MESSAGE_LIMIT:
            text = f"{text[: _MESSAGE_LIMIT // 2]} [...] {text[-_MESSAGE_LIMIT // 2 :]}"
        return "refused", wire.PHASES[self._status[STATUS_PHASE]], text, isinstance(error, Unsupported)


def _tensor(output: object) -> Array:
    if output is None or isinstance(output, (list, tuple, dict)):
        raise TypeError(f"an output is {'None' if output is None else type(output).__name__}, not a tensor")
    return np.asarray(output)


def _stack(results: list[list[Packed]]) -> list[Packed] | None:
    """Per output, all runs' values as one array; None if they differ in number, dtype or shape."""
    count = len(results)
    if len(set(map(len, results))) != 1:
        return None
    stacked = []
    for column in zip(*results):  # noqa: B905
        codes, shapes, data = zip(*column)  # noqa: B905
        if codes[0] == "|O" or codes.count(codes[0]) != count or shapes.count(shapes[0]) != count:
            return None
        stacked.append((codes[0], (count, *shapes[0]), b"".join(data)))
    return stacked
