"""The loop of a forked worker. It is the hot path: per run it copies, calls and compares, and little else."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, Options
from onnxfuzz.engines import builds, wire
from onnxfuzz.engines.adapter import Adapter, EngineBroken, Runner, Unsupported, as_tensor
from onnxfuzz.engines.wire import STATUS_PHASE, STATUS_RUN, Channel, Message, Packed, Request
from onnxfuzz.native.guard import Guarded
from onnxfuzz.native.location import in_traceback

_MESSAGE_LIMIT = 4000


class Server:
    def __init__(self, adapter: Adapter, status: memoryview, channel: Channel) -> None:
        self.after_run: Callable[[int], None] | None = None
        self.watch: Callable[[bytes | None], None] = lambda sites: None
        """Starts logging operands at these sites, or stops if it is given None."""
        self._adapter, self._status, self._channel = adapter, status, channel
        self.libraries: set[str] = set()
        """The shared libraries that starting the runtime loaded."""
        self._runner: Runner | None = None
        self._guarded = Guarded()
        adapter.enter = self._enter

    def serve(self) -> None:
        """Answer requests until the channel ends, which raises EOFError."""
        channel = self._channel
        while True:
            kind, *request = channel.receive()
            # Clear standard error, so that after a crash it holds only that case's output.
            if os.lseek(2, 0, os.SEEK_CUR):
                os.ftruncate(2, 0)
                os.lseek(2, 0, os.SEEK_SET)
            if kind == "crash":
                self._status[STATUS_PHASE] = wire.RUN
                self._guarded.place(0, 0)[0].read_byte()  # The first byte is in a guard page.
            if kind == "build":
                channel.send(("answer", *builds.identify(self._adapter, self.libraries)))
                continue
            channel.send(self.answer(Request(*request)) if kind == "run" else self._ask(kind, *request))

    def answer(self, request: Request) -> Message:
        status = self._status
        status[STATUS_RUN] = 0
        try:
            if request.model is not None:
                status[STATUS_PHASE] = wire.RELEASE
                self._runner = None
                status[STATUS_PHASE] = wire.LOAD
                if request.sites is not None:
                    self.watch(request.sites)
                runner = self._adapter.load(request.model, request.inputs, Options(*request.options))
                self._runner = _with_containers(runner, request.outputs) if request.outputs else runner
            status[STATUS_PHASE] = wire.RUN
            reply = self._run(request)
        except BaseException as error:
            reply = self._refusal(error)
            if self.after_run:
                self.after_run(0)
        if request.sites is not None:
            self.watch(None)
        if request.release:
            self._runner = None
        status[STATUS_PHASE] = wire.IDLE
        return reply

    def _ask(self, method: str, model: bytes, options: tuple[Any, ...], *more: Any) -> Message:
        """Call a method of the adapter that takes a model and does not run it."""
        self._status[STATUS_PHASE] = wire.LOAD
        self._runner = None
        try:
            reply: Message = ("answer", getattr(self._adapter, method)(model, Options(*options), *more))
        except Exception as error:
            reply = self._refusal(error)
        self._status[STATUS_PHASE] = wire.IDLE
        return reply

    def _run(self, request: Request) -> Message:
        runner, status, after_run = self._runner, self._status, self.after_run
        count, repeats = request.runs, request.options[3]
        pack, unpack = self._channel.pack, self._channel.unpack
        assert runner is not None
        for earlier in request.earlier:
            given = [unpack(*packed).copy() for packed in earlier]
            with suppress(Exception):  # A session must stay usable after a run that it refuses.
                runner(given)
        feeds: list[Array] = []
        slots, objects = [], []
        for position, (code, shape, data) in enumerate(request.stacks):
            if type(data) is list:
                objects.append((position, unpack(code, shape, data)))
                feeds.append(objects[-1][1])
                continue
            if type(data) is int:
                data = unpack(code, shape, data).tobytes()
            size = len(data) // count
            memory, start, end = self._guarded.place(position, size)
            feeds.append(np.ndarray(shape[1:], wire.dtype_of(code), memory, start))
            slots.append((position, memory, slice(start, end), data, size))

        results: list[Any] = []
        clobbered: dict[int, tuple[int, ...]] = {}
        clean = True
        for run in range(count):
            status[STATUS_RUN] = run
            for _, memory, span, data, size in slots:
                memory[span] = data[run * size : run * size + size]
            for position, stack in objects:
                feeds[position] = stack[run, ...]
            try:
                if repeats > 1:
                    for _ in range(repeats - 1):
                        runner(feeds)
                results.append([pack(o if type(o) is np.ndarray else as_tensor(o)) for o in runner(feeds)])
            except BaseException as error:  # A Rust panic does not derive from Exception.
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
        if isinstance(error, EngineBroken):
            raise error
        text = str(error) if isinstance(error, Unsupported) else f"{type(error).__name__}: {error}"
        text = text.encode("utf-8", "replace").decode().strip()
        if len(text) > _MESSAGE_LIMIT:
            text = f"{text[: _MESSAGE_LIMIT // 2]} [...] {text[-_MESSAGE_LIMIT // 2 :]}"
        phase, raised_at = wire.PHASES[self._status[STATUS_PHASE]], in_traceback(error)
        place = vars(raised_at).values() if raised_at else ()
        return ("refused", phase, text, isinstance(error, Unsupported), *place)


def _with_containers(runner: Runner, codes: Sequence[str]) -> Runner:
    """Wrap a runner to convert containers, which runtimes take and return as lists, None and dicts."""
    declared = [wire.dtype_of(code) if code else None for code in codes]

    def run(feeds: Sequence[Array]) -> list[Array]:
        outputs = list(runner([containers.to_python(_own(feed)) for feed in feeds]))
        for position, (output, dtype) in enumerate(zip(outputs, declared)):  # noqa: B905
            if dtype is not None and getattr(getattr(output, "dtype", None), "names", None) is None:
                outputs[position] = containers.from_python(output, dtype)
        return outputs

    return run


def _own(feed: Array) -> Array:
    """Copy the tensors in a container. They arrive read-only, which some runtimes refuse."""
    if not containers.is_container(feed.dtype):
        return feed
    return containers.container(feed.dtype, [_own(part.copy()) for part in containers.parts(feed)])


def _stack(results: list[list[Packed]]) -> list[Packed] | None:
    """Stack each output over all runs. Return None unless all are small and alike in dtype and shape."""
    count = len(results)
    if len(set(map(len, results))) != 1:
        return None
    stacked = []
    for column in zip(*results):  # noqa: B905
        codes, shapes, data = zip(*column)  # noqa: B905
        if (
            set(map(type, data)) != {bytes}
            or codes.count(codes[0]) != count
            or shapes.count(shapes[0]) != count
        ):
            return None
        stacked.append((codes[0], (count, *shapes[0]), b"".join(data)))
    return stacked
