"""The workers' parent: it imports the runtime once, then forks a worker whenever the fuzzer asks for one.

It may run under another interpreter, from Python 3.10 on, that holds only NumPy and the runtime.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import mmap
import os
import signal
import traceback
from contextlib import suppress
from typing import Any

from onnxfuzz.engines.adapter import Adapter, EngineBroken
from onnxfuzz.engines.imported import loaded_libraries
from onnxfuzz.engines.keeper import die_with_parent
from onnxfuzz.engines.serving import Server
from onnxfuzz.engines.wire import STATUS_PARENT, Channel, Message, Request
from onnxfuzz.native import cpuid, hwcap
from onnxfuzz.native.handlers import OPERANDS_AT, Handlers
from onnxfuzz.native.hits import Hits
from onnxfuzz.native.lines import Lines


def main(settings: dict[str, Any]) -> None:
    channel = Channel(settings["socket"])
    with suppress(EOFError, BrokenPipeError):
        _Parent(settings, channel).serve()
    os._exit(0)


class _Parent:
    def __init__(self, settings: dict[str, Any], channel: Channel) -> None:
        self._settings, self._channel = settings, channel
        self._status = memoryview(mmap.mmap(settings["status"], 0)).cast("I")
        self._status[STATUS_PARENT] = os.getpid()
        self._operand_log = self._status.cast("B")[OPERANDS_AT:]

    def serve(self) -> None:
        try:
            faulthandler.register(signal.SIGUSR1, all_threads=False)  # To learn where an import is stuck.
            self._channel.send(self._start())
            self._channel.send(self._arm(*self._channel.receive()[1:]))
        except (EOFError, BrokenPipeError):
            raise
        except BaseException as error:
            missing = isinstance(error, ModuleNotFoundError)
            kind = "" if isinstance(error, EngineBroken) else f"{type(error).__name__}: "
            self._channel.send(("failed", f"{kind}{error}", missing))
            return
        gc.freeze()  # Otherwise each worker's first garbage collection would copy the whole heap.
        worker = 0
        while True:
            # Skip other messages, which were meant for a worker that has died.
            while (kind := self._channel.skip_one()) != "fork":
                if kind == "disarm" and self._handlers:
                    self._handlers.disarm()
            if self._handlers:
                self._handlers.catch_up()
            if worker:
                os.waitpid(worker, 0)
            worker = os.fork()
            if not worker:
                self._work()
            # It stays a zombie until the next fork, so the fuzzer can never signal a reused id.
            end = os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
            assert end is not None
            with suppress(OSError):
                os.killpg(worker, signal.SIGKILL)  # End the processes that the worker started.
            self._channel.send(("died", end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))

    def _start(self) -> Message:
        module, name = self._settings["adapter"]
        adapter: Adapter = getattr(importlib.import_module(module), name)(self._settings["argument"])
        adapter.asan, adapter.prepared = self._settings["asan"], self._settings["prepared"]
        self._masks = [cpuid.mask_cpuid(*library) for library in self._settings["cpuid"]]
        hwcap.hide_features(self._settings["hwcap"])
        before = loaded_libraries()
        version = adapter.start()
        self._adapter, self._server = adapter, Server(adapter, self._status, self._channel)
        self._server.libraries = loaded_libraries() - before
        covered = self._settings["coverage"]
        self._counters = adapter.counters() if covered else None
        self._lines = Lines(adapter.scripts() if covered else [])
        libraries = adapter.libraries()
        support = adapter.support()
        claims = {
            **vars(support),
            "ops": None if support.ops is None else dict(support.ops),
            "opsets": (support.opsets.start, support.opsets.stop),
        }
        counters = 0 if self._counters is None else len(self._counters)
        return "started", str(version), claims, adapter.optimisers(), libraries, counters, self._lines.parts

    def _arm(self, total: int, breakpoints: list[tuple[str, bytes, int]], warm_up: Message | None) -> Message:
        path, counters, refusal = self._settings["handlers"], self._counters, ""
        self._handlers = handlers = Handlers(path, self._status, bool(self._masks)) if path else None
        if total:
            hits = Hits(self._settings["hits"], total)
            if counters is not None:
                counters.fill(0)
                self._server.after_run = lambda run: hits.fold(counters, run)
                if handlers:
                    handlers.keep_counters(counters)
                log = self._operand_log
                self._server.watch = lambda sites: self._adapter.watch_operands(
                    None if sites is None else log
                )
            try:
                for library in breakpoints:
                    assert handlers is not None
                    handlers.arm(hits, *library)
                if handlers and breakpoints:
                    self._server.watch = lambda sites: handlers.watch(sites or b"")
            except OSError as error:
                refusal = f"the system does not allow breakpoints ({error})"
            if self._lines.parts:
                self._lines.trace(hits, 0 if counters is None else len(counters), self._status)
        if warm_up is not None:
            self._server.answer(Request(*warm_up[1:]))
        return "ready", refusal

    def _work(self) -> None:
        code = 0
        try:
            die_with_parent()
            os.setpgid(0, 0)
            if self._handlers:
                self._adapter.crashed_child = self._handlers.crashed_child
            self._adapter.forked()
            self._channel.send(("forked", os.getpid()))
            self._server.serve()
        except (EOFError, BrokenPipeError):
            pass
        except BaseException as error:
            code = 1
            cause = str(error) if isinstance(error, EngineBroken) else traceback.format_exc()
            self._channel.send(("failed", cause, False))
        finally:
            os._exit(code)
