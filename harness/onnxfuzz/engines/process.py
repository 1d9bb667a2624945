"""Starting, watching and ending the workers' parent and its current worker, from the fuzzer's side."""

import fcntl
import mmap
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from onnxfuzz.engines import children, deadline, keeper
from onnxfuzz.engines.adapter import EngineBroken, start_seconds
from onnxfuzz.engines.memory_file import memory_file
from onnxfuzz.engines.wire import STATUS_PARENT, STATUS_PHASE, STATUS_RUN, Channel, Message
from onnxfuzz.errors import HarnessError, OutOfTime
from onnxfuzz.native.anatomy import RECORD_SIZE, signal_name
from onnxfuzz.native.handlers import COUNTERS_AT, DEATH_AT, OPERANDS_AT, STATUS_SIZE
from onnxfuzz.native.operands import logged

More = Callable[[], tuple[float, int]]

_TICK_MS = 50
_QUICK = 0.25
"""A run that takes less than this many seconds may finish even after the deadline."""
_OUTPUT_TAIL = 1 << 16
_PAGE = os.sysconf("SC_PAGE_SIZE")

# The package is loaded by its location, so that nothing else of our environment reaches another interpreter.
_BOOT = """
import sys
sys.path[:] = filter(None, sys.path)
import ast, importlib.util
settings = ast.literal_eval(sys.argv[2])
spec = importlib.util.spec_from_file_location("onnxfuzz", sys.argv[1])
sys.modules["onnxfuzz"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["onnxfuzz"])
from onnxfuzz.engines.keeper import fork_below_keeper
fork_below_keeper(settings["socket"])
from onnxfuzz.engines.worker import main
main(settings)
"""


def _resident(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * _PAGE
    except OSError:
        return 0


class Process:
    def __init__(
        self, python: str, settings: Mapping[str, Any], environment: Mapping[str, str], slowdown: int = 1
    ) -> None:
        """Start the process.

        `settings["hits"]` is the coverage file's descriptor, which is not closed here.
        """
        self.python, self.slowdown = python, slowdown
        """Whoever waits for this process multiplies the usual time limits by `slowdown`."""
        self.worker = 0
        """The id of the live worker, or 0."""
        self._last_worker = self._waited = 0
        self._waits: dict[int, int] = {}
        self._final_cpu: float | None = None
        ours, theirs = (end.detach() for end in socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        lifeline, held = os.pipe()
        status, self._output = memory_file(), memory_file()
        self._descriptors = [held, status, self._output]
        os.ftruncate(status, STATUS_SIZE)
        self._shared = mmap.mmap(status, STATUS_SIZE)
        self.status = memoryview(self._shared).cast("I")
        self.channel = Channel(ours)
        self._poll = select.poll()
        self._poll.register(ours, select.POLLIN)
        passed = {"socket": theirs, "status": status, "hits": settings["hits"]}
        try:
            self._keeper = subprocess.Popen(
                [
                    python,
                    "-c",
                    _BOOT,
                    str(Path(__file__).parents[1] / "__init__.py"),
                    repr({**settings, **passed}),
                ],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=environment,
                pass_fds=[*passed.values(), lifeline],
                start_new_session=True,  # Ctrl-C is for the fuzzer alone.
            )
        except OSError as error:
            self._close_descriptors()
            raise HarnessError(f"cannot run {python}: {error.strerror}") from error
        else:
            # However this process ends, `held` closes, and the kernel then signals the keeper.
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, self._keeper.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, keeper.END)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        finally:
            os.close(theirs)
            os.close(lifeline)

    def wait(
        self, seconds: float, memory: int | None = None, more: More | None = None, *, of_case: bool = False
    ) -> Message:
        """Return the next message, or ("timeout", seconds) or ("memory",) if a load or run exceeds a limit.

        When a limit is first reached, `more` is asked for the seconds and bytes to add to both. If `of_case`
        is set, the deadline ends the wait with `OutOfTime`. It does not end the wait for a process to start.
        """
        poll = self._poll.poll
        if not poll(_TICK_MS):
            spent, step, then = _TICK_MS / 1000, self._step(), self._clock()
            while not poll(_TICK_MS):
                now = self._clock()
                # A long gap means that we were suspended, which is not the worker's fault.
                spent, then = spent + min(max(now - then, -spent), 1.0), now
                if step != self._step():
                    spent, step = 0.0, self._step()
                full = memory is not None and self.resident() + self._held_by_children() > memory
                if more and memory is not None and (full or spent >= seconds):
                    with self._paused():
                        added = more()
                    seconds, memory, more, then = (
                        seconds + added[0],
                        memory + added[1],
                        None,
                        self._clock(),
                    )
                elif full:
                    return ("memory",)
                elif spent >= seconds:
                    return ("timeout", seconds)
                elif of_case and spent >= _QUICK and not deadline.left():
                    raise OutOfTime
        return self.channel.receive()

    def _clock(self) -> float:
        """Read a clock that stops while the runtime waits for a processor on a busy machine."""
        first, waits = self.worker or self._importer(), {}
        for pid in (first, *children.descendants(first)):
            with suppress(OSError, IndexError):
                waits[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1])
        # The longest wait counts and not their sum, or many spinning processes would stop the clock for good.
        self._waited += max((wait - self._waits.get(pid, wait) for pid, wait in waits.items()), default=0)
        self._waits = waits
        return time.monotonic() - self._waited / 1e9

    def _importer(self) -> int:
        return self.status[STATUS_PARENT] or self._keeper.pid

    def stuck_at(self) -> str:
        """The Python frames of a parent that has not finished starting, the innermost first."""
        before = len(self.output())
        os.kill(self._importer(), signal.SIGUSR1)
        for _ in range(40):
            time.sleep(_TICK_MS / 1000)
            if "in main" in self.output()[before:]:
                break
        return self.output()[before:]

    @contextmanager
    def _paused(self) -> Iterator[None]:
        os.killpg(self.worker, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.worker, signal.SIGCONT)

    def fork(self) -> None:
        self.status[STATUS_PHASE] = self.status[STATUS_RUN] = 0
        self._shared[DEATH_AT : DEATH_AT + RECORD_SIZE] = bytes(RECORD_SIZE)
        self.channel.send(("fork",))
        message = self.wait(max(60, start_seconds()))
        if message[0] == "failed":
            raise EngineBroken(message[1])
        if message[0] != "forked":
            raise EOFError
        self.worker = self._last_worker = message[1]

    def kill_worker(self) -> None:
        if self.worker:
            with suppress(ProcessLookupError):
                os.kill(self.worker, signal.SIGKILL)
            while self.channel.skip_one() != "died":
                pass
            self.worker = 0

    def resident(self) -> int:
        """The worker's memory use in bytes, including what it has printed."""
        return _resident(self.worker) + os.fstat(self._output).st_size

    def _held_by_children(self) -> int:
        return sum(map(_resident, children.descendants(self.worker)))

    def output(self) -> str:
        """The end of what was printed since the last request began."""
        start = max(0, os.fstat(self._output).st_size - _OUTPUT_TAIL)
        return os.pread(self._output, _OUTPUT_TAIL, start).decode("utf-8", "replace")

    def death_record(self) -> bytes:
        return self._shared[DEATH_AT : DEATH_AT + RECORD_SIZE]

    def last_counters(self, count: int) -> bytearray:
        """Return the inline counters that the signal handler saved when the last worker died."""
        return bytearray(self._shared[COUNTERS_AT : COUNTERS_AT + count])

    def take_operands(self) -> bytes:
        with memoryview(self._shared) as shared:
            return logged(shared[OPERANDS_AT:])

    def ending(self) -> str:
        """Describe how the parent ended. Call this after the channel has closed."""
        try:
            code = self._keeper.wait(2)
        except subprocess.TimeoutExpired:
            return "stopped answering"
        return f"ended with status {code}" if code >= 0 else f"was killed by {signal_name(-code)}"

    def cpu_seconds(self) -> float:
        if self._final_cpu is not None:
            return self._final_cpu
        ticks = 0
        ours = (self._keeper.pid, self.status[STATUS_PARENT], self._last_worker)
        for pid in filter(None, (*ours, *children.descendants(self.worker))):
            with suppress(OSError):
                # User and system time, of the process and of the children that it has waited for.
                ticks += sum(
                    map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15])
                )
        return ticks / os.sysconf("SC_CLK_TCK")

    def close(self) -> None:
        if self._final_cpu is not None:
            return
        self._final_cpu = self.cpu_seconds()
        self._keeper.send_signal(keeper.END)
        self._close_descriptors()
        self._keeper.wait()
        self.worker = 0

    def _step(self) -> tuple[int, int]:
        return self.status[STATUS_PHASE], self.status[STATUS_RUN]

    def _close_descriptors(self) -> None:
        self.status.release()
        self._shared.close()
        self.channel.socket.close()
        while self._descriptors:
            os.close(self._descriptors.pop())
