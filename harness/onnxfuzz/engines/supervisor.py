"""Supervising an engine's processes: starting them, sending requests, and explaining a missing answer."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch

import numpy as np

from onnxfuzz.case.processors import emulated
from onnxfuzz.engines import arm, environments, needs, wire
from onnxfuzz.engines.adapter import Adapter, EngineBroken, NotInstalled, Unsupported
from onnxfuzz.engines.handshake import NotStarted, Started, shake_hands
from onnxfuzz.engines.memory_file import memory_file
from onnxfuzz.engines.outcome import Died, TimedOut
from onnxfuzz.engines.process import Process
from onnxfuzz.engines.registry import Spec
from onnxfuzz.engines.wire import STATUS_PHASE, STATUS_RUN, Message
from onnxfuzz.errors import HarnessError
from onnxfuzz.native import anatomy, cpuid, handlers, hwcap, names
from onnxfuzz.native.crash import Crash

MEMORY_LIMIT = 2 << 30
"""The bytes that a case may add to a worker, besides what its own tensors call for."""
_LEAK_LIMIT = 1 << 26
"""A worker that has grown by this much between cases is replaced."""


class Supervisor:
    """Keeps one parent process for each CPU level, as a runtime picks its kernels once.

    All share coverage.
    """

    def __init__(
        self,
        label: str,
        spec: Spec,
        adapter: Adapter,
        coverage: bool,
        warm_up: Callable[[Process], Message | None],
    ) -> None:
        self.memory_limit, self.memory_ceiling = MEMORY_LIMIT, needs.CEILING
        self.python = environments.interpreter(spec, adapter)
        self.started: Started | None = None
        self._label, self._adapter, self._warm_up = label, adapter, warm_up
        self._spec = spec
        self._variables = environments.variables(spec, adapter)
        try:
            library, self._no_handlers = handlers.locate(), ""
        except HarnessError as error:
            library, self._no_handlers = "", str(error)
        self._hits, self._covered = memory_file(), coverage
        self._settings = {
            "handlers": library,
            "coverage": coverage,
            "hits": self._hits,
            "cpuid": [],
            "hwcap": {},
            "adapter": (type(adapter).__module__, type(adapter).__name__),
            "argument": adapter.argument,
            "asan": adapter.asan,
            "prepared": adapter.prepared,
        }
        self.process = Process(self.python, self._settings, self._variables)
        self.level = ""
        self._processes = {"": self.process}
        self._emulated: dict[str, Started] = {}
        self._disarmed: set[str] = set()
        self._broken = ""
        self._requests = self._baseline = 0

    def ready(self) -> Started:
        if self.started is None:
            self.started = self._shake_hands()
        return self.started

    def started_at(self, level: str) -> Started:
        """Return what the runtime offers at a level.

        An emulated level is another build, with other kernels.
        """
        if not emulated(level):
            return self.ready()
        if level not in self._emulated:
            self.switch(level)
        return self._emulated[level]

    def arm_requirements(self) -> list[str]:
        """Return the packages for the emulator.

        They are of the native release, so only the processor differs.
        """
        adapter, spec, release = self._adapter, self._spec, self.ready().version
        if not adapter.runs_on_arm or (spec.family == "onnxruntime" and spec.argument):
            raise Unsupported(f"only onnxruntime's CPU provider and LiteRT run on Arm, not {self._label}")
        if spec.python:
            raise Unsupported(f"the emulator runs published Arm wheels, and not the build in {spec.python}")
        if adapter.asan:
            raise Unsupported("AddressSanitizer does not run under the Arm emulator")
        # Reproducer scripts need onnx.
        return [f"{adapter.distribution}=={release}", *adapter.companions(release), "onnx"]

    def python_at(self, level: str) -> str:
        """The interpreter that runs a case, or its script, at this level."""
        return arm.python_with(self.arm_requirements(), level) if emulated(level) else self.python

    def switch(self, level: str) -> None:
        """Have the next requests go to the parent of this level, which starts on first use."""
        self.ready()
        self.end_worker()
        fresh = level not in self._processes
        if fresh:
            self._processes[level] = self._parent_at(level)
        self.level, self.process = level, self._processes[level]
        if fresh:
            started = self._shake_hands()
            if self.emulating:
                self._emulated[level] = started

    def _parent_at(self, level: str) -> Process:
        if level in hwcap.KEPT:
            settings = self._settings | {"hwcap": hwcap.KEPT[level]}
            if emulated(level):
                settings |= {"handlers": "", "coverage": False}  # Our build of the handlers is x86 code.
            return Process(self.python_at(level), settings, self._variables, arm.slowdown(level))
        libraries = [str(path) for path in self.ready().libraries]
        readers = [p for p in libraries if any(fnmatch(p, f"*/{g}") for g in self._adapter.cpuid_readers)]
        masks = [(path, cpuid.find_cpuid(path), cpuid.MASKS[level]) for path in readers]
        return Process(self.python, self._settings | {"cpuid": masks}, self._variables)

    @property
    def emulating(self) -> bool:
        return emulated(self.level)

    def replace_leaky_worker(self) -> None:
        self._requests += 1
        limit = _LEAK_LIMIT + arm.CODE_CACHE * self.emulating
        if not self._requests & 255 and self.process.resident() > self._baseline + limit:
            self.end_worker()

    def exchange(self, request: Message, seconds: float, needs_of: Callable[[], needs.Resources]) -> Message:
        """Send a request and return the reply. `needs_of` is called only if the usual limits are reached."""
        process, wanted = self.process, needs.Resources(0, 0)

        def more() -> tuple[float, int]:
            nonlocal wanted
            wanted = needs_of()
            if wanted.memory > self.memory_ceiling:
                return 0, 0
            return wanted.seconds * (arm.ARITHMETIC_SLOWDOWN if self.emulating else 1), wanted.memory

        try:
            process.channel.send(request)
            reply = process.wait(
                seconds * process.slowdown, self._baseline + self.memory_limit, more, of_case=True
            )
        except (EOFError, ConnectionError):
            raise self._lost() from None
        except BaseException:
            self.end_worker()  # Otherwise the next case would get this one's answer.
            raise
        kind = reply[0]
        if kind == "died":
            process.worker = 0
        elif kind in ("timeout", "memory"):
            self.end_worker()
            if wanted.memory > self.memory_ceiling:
                sizes = (
                    f"{wanted.memory >> 20:,} MiB, and a case is given {self.memory_ceiling >> 20:,} at most"
                )
                return "refused", "run", f"its tensors may need {sizes}", True
        elif kind == "failed":
            raise self._break(reply[1])
        return reply

    def have_worker(self) -> bool:
        """Fork a worker if there is none. Return whether there already was one."""
        if self._broken:
            raise HarnessError(self._broken)
        if self.process.worker:
            return True
        try:
            self.process.fork()
        except (EOFError, ConnectionError):
            raise self._lost() from None
        except EngineBroken as error:
            raise self._break(str(error)) from None
        self._baseline = self.process.resident()
        return False

    def end_worker(self) -> None:
        try:
            self.process.kill_worker()
        except EOFError:
            raise self._lost() from None

    def failure(self, reply: Message) -> Died | TimedOut:
        process, started = self.process, self.started_at(self.level)
        phase = wire.PHASES[max(process.status[STATUS_PHASE], wire.LOAD)]
        if reply[0] == "timeout":
            return TimedOut(phase, reply[1], process.output().strip().rpartition("\n")[2][-300:])
        if reply[0] == "memory":
            return Died(Crash("memory", phase, reason="out of memory"))
        if started.coverage is not None and started.counters:
            counters = np.frombuffer(process.last_counters(started.counters), np.uint8)
            started.coverage.fold(counters, process.status[STATUS_RUN])
        crash = anatomy.examine(reply[1], phase, process.death_record(), arm.own_words(process.output()))
        with suppress(HarnessError):  # A library that cannot be read has no names.
            crash = names.locate(crash, started.libraries)
        return Died(crash)

    @property
    def armed(self) -> bool:
        return not self.emulating and self.level not in self._disarmed

    def gave_up_breakpoints(self, reply: Message) -> bool:
        """Remove the coverage breakpoints if they killed the worker, and return whether that was done.

        A SIGTRAP that our handler never saw is our own breakpoint, in code that blocks or handles that signal
        itself.
        """
        started, note = self.ready(), "the runtime blocks or takes SIGTRAP, so its breakpoints were removed"
        ours = reply == ("died", -signal.SIGTRAP) and not any(self.process.death_record()[:4])
        if started.coverage is None or not (ours and self.armed):
            return False
        self.process.channel.send(("disarm",))
        self._disarmed.add(self.level)
        self.started = started._replace(coverage_note=note)
        return True

    def cpu_seconds(self) -> float:
        return sum(process.cpu_seconds() for process in self._processes.values())

    def close(self) -> None:
        self._broken = self._broken or f"engine {self._label} is closed"
        for process in self._processes.values():
            process.close()
        self._adapter.close()
        if self._hits >= 0:
            os.close(self._hits)
            self._hits = -1

    def _lost(self) -> HarnessError:
        return self._break(f"its process {self.process.ending()}\n{self.process.output()[-2000:]}")

    def _break(self, cause: str) -> HarnessError:
        self._broken = f"engine {self._label} {'failed' if self.started else 'cannot start'}: {cause}".strip()
        self.close()
        return HarnessError(self._broken)

    def _shake_hands(self) -> Started:
        if self._broken:
            raise HarnessError(self._broken)
        process, adapter = self.process, self._adapter
        try:
            return shake_hands(
                process,
                self._hits if self._covered and not self.emulating else None,
                self._no_handlers,
                self._warm_up,
            )
        except (EOFError, ConnectionError):
            raise self._break(f"{process.python} {process.ending()}\n{process.output()[-2000:]}") from None
        except NotStarted as error:
            cause, missing = error.args
            if not (missing and adapter.extra and not {"=", "@"} & set(self._label)):
                raise self._break(cause) from None
            install = f'pip install ".[{adapter.extra}]"'
            advice = self._break(f"{cause}. Install it with `{install}` in a clone of onnxfuzz")
            raise NotInstalled(*advice.args) from None
        except BaseException as error:
            self._break(f"its start was cut short by {error!r}")
            raise
