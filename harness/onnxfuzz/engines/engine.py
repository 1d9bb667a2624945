"""A runtime as the fuzzer sees it: cases go in and outcomes come out, whatever the runtime does with them."""

import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx

from onnxfuzz.case.model import Array, Case, Graph, Node, Options, Port
from onnxfuzz.engines import environments, needs, registry, wire
from onnxfuzz.engines.adapter import Adapter, NotInstalled, Support, Unsupported
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.handshake import NotStarted, Started, shake_hands
from onnxfuzz.engines.outcome import Died, Outcome, Refused, Returned, TimedOut
from onnxfuzz.engines.process import Process
from onnxfuzz.engines.wire import STATUS_PHASE, STATUS_RUN, Message
from onnxfuzz.errors import HarnessError
from onnxfuzz.native import anatomy, handlers
from onnxfuzz.native.coverage import Coverage
from onnxfuzz.native.crash import Crash

__all__ = ["Batch", "Engine", "small_case"]

MEMORY_LIMIT = 2 << 30
"""The bytes that a case may add to a worker, besides what its own tensors call for."""
_LEAK_LIMIT = 1 << 26
"""A worker that has grown by this much between cases is replaced."""


class Engine:
    """The constructor starts the workers' parent and returns at once. The first use waits for it."""

    def __init__(
        self, spec: str, *, coverage: bool = False, asan: bool = False, timeout: float | None = None
    ) -> None:
        parsed = registry.parse(spec)
        self.spec, self.name, self.asan = spec, parsed.name, asan
        self.adapter = adapter = registry.adapter_for(spec)
        self.timeout = adapter.timeout * (4 if asan else 1) if timeout is None else timeout
        self.memory_limit, self.memory_ceiling = MEMORY_LIMIT, needs.CEILING
        self.suspects: list[Case] = []
        """Cases that returned, but killed their worker when their model was freed to make room for the next.

        After `refresh`, `run` frees the model before it answers, so there such a case dies itself.
        """
        adapter.asan = asan
        adapter.prepared = adapter.prepare()
        self.python = environments.interpreter(parsed, adapter)
        try:
            library, self._no_handlers = handlers.locate(), ""
        except HarnessError as error:
            library, self._no_handlers = "", str(error)
        settings = {
            "handlers": library,
            "coverage": coverage,
            "adapter": (type(adapter).__module__, type(adapter).__name__),
            "argument": adapter.argument,
            "asan": asan,
            "prepared": adapter.prepared,
        }
        self._wants_coverage = coverage
        self._process = Process(self.python, settings, environments.variables(parsed, adapter))
        self._started: Started | None = None
        self._broken = ""
        self._loaded: tuple[Graph, Options, int, Sequence[Array]] | None = None
        self._refreshed = False
        self._requests = self._baseline = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def version(self) -> str:
        return self._ready().version

    @property
    def support(self) -> Support:
        return self._ready().support

    @property
    def optimisers(self) -> list[str]:
        return self._ready().optimisers

    @property
    def coverage(self) -> Coverage | None:
        return self._ready().coverage

    @property
    def coverage_note(self) -> str:
        """Why native coverage is off although it was asked for, or ""."""
        return self._ready().coverage_note

    def run(self, case: Case, *, timeout: float | None = None) -> Outcome:
        stacks = [np.asarray(feed)[np.newaxis] for feed in case.feeds]
        outcome = self._run(case.graph, case.options, 1, stacks, timeout, self._refreshed).outcome(0)
        assert outcome is not None
        return outcome

    def run_batch(self, graph: Graph, options: Options, count: int, stacks: Sequence[Array]) -> Batch:
        """One load and `count` runs. `stacks` holds, per input, all its feeds along a first axis."""
        return self._run(graph, options, count, stacks, None, False)

    def surviving(self, case: Case) -> frozenset[str] | None:
        """The names of the tensors that the optimiser leaves in the graph. None if the engine cannot tell.

        Making only these further outputs keeps every fusion on.
        """
        self._ready()
        if type(self.adapter).save_optimised is Adapter.save_optimised:
            return None
        with tempfile.TemporaryDirectory(prefix="onnxfuzz-") as folder:
            path = Path(folder, "optimised.onnx")
            try:
                request = ("optimise", self.adapter.lower(case.graph), tuple(case.options), str(path))
            except Unsupported:
                return None
            reply = self._exchange(request, self.timeout, case.graph, [[feed] for feed in case.feeds])
            self._loaded = None
            if reply[0] != "saved":
                return None
            left = onnx.load(path, load_external_data=False).graph
        written = {name for node in case.graph.nodes for name in node.outputs if name}
        return frozenset(written.intersection(name for node in left.node for name in node.output))

    def refresh(self) -> None:
        """Have the next case run in a newly forked process."""
        self._refreshed = True
        self._end_worker()

    def self_test(self) -> None:
        """Prove that a crash is seen."""
        self._ready()
        reply = self._exchange(("crash",), 30, small_case().graph, [[f] for f in small_case().feeds])
        outcome = self._failure(reply) if reply[0] == "died" else None
        if not isinstance(outcome, Died) or outcome.crash.phase != "run":
            raise HarnessError(f"engine {self.spec}: a deliberate crash of its worker went unseen")
        if self.coverage is not None:
            self.coverage.take_news(1)

    def cpu_seconds(self) -> float:
        return self._process.cpu_seconds()

    def close(self) -> None:
        self._broken = self._broken or f"engine {self.spec} is closed"
        self._process.close()

    def _run(
        self,
        graph: Graph,
        options: Options,
        count: int,
        stacks: Sequence[Array],
        timeout: float | None,
        release: bool,
    ) -> Batch:
        coverage = (self._started or self._ready()).coverage
        self._requests += 1
        if not self._requests & 255 and self._process.resident() > self._baseline + _LEAK_LIMIT:
            self._end_worker()
        seconds, last = timeout or self.timeout, self._loaded
        kept = last is not None and last[0] is graph and last[1] == options
        try:
            request = self._request(graph, options, count, stacks, kept, release)
        except Unsupported as error:
            return Batch(None, [Refused("load", str(error), True)] * count, (0,) * count)
        had_worker = self._process.worker
        reply = self._exchange(request, seconds, graph, stacks)
        self._refreshed = False
        kind = reply[0]
        if kind in ("died", "timeout", "memory"):
            phase = self._process.status[STATUS_PHASE]
            if had_worker and phase in (wire.IDLE, wire.RELEASE):  # It never began on this case.
                if last is not None and phase == wire.RELEASE:
                    feeds = [tuple(stack[run, ...] for stack in last[3]) for run in range(last[2])]
                    self.suspects[:] = [Case(last[0], one, last[1]) for one in feeds]
                return self._run(graph, options, count, stacks, timeout, release)
            if reply == ("died", -signal.SIGTRAP) and self._give_up_breakpoints():
                return self._run(graph, options, count, stacks, timeout, release)
            failure = self._failure(reply)
            culprit = self._process.status[STATUS_RUN] if phase == wire.RUN else None
            stacked, outcomes = None, [failure if culprit in (None, run) else None for run in range(count)]
        else:
            self._loaded = None if release or kind == "refused" else (graph, options, count, stacks)
            if kind == "stacked":
                stacked, outcomes = [wire.unpack(*packed) for packed in reply[1]], []
            else:
                stacked, outcomes = None, self._outcomes(reply, count)
        return Batch(stacked, outcomes, (0,) * count if coverage is None else coverage.take_news(count))

    def _request(
        self, graph: Graph, options: Options, count: int, stacks: Sequence[Array], kept: bool, release: bool
    ) -> Message:
        model = None if kept else self.adapter.lower(graph)
        names = [port.name for port in graph.inputs]
        return "run", model, names, tuple(options), count, list(map(wire.pack, stacks)), release

    def _outcomes(self, reply: Message, count: int) -> list[Outcome | None]:
        if reply[0] == "refused":
            return [self._refused(*reply[1:])] * count
        _, results, clobbered = reply
        return [
            self._refused(*result[1:])
            if isinstance(result, tuple)
            else Returned([wire.unpack(*packed) for packed in result], clobbered.get(run, ()))
            for run, result in enumerate(results)
        ]

    def _refused(self, phase: str, message: str, unsupported: bool) -> Refused:
        return Refused(phase, message, unsupported or self.adapter.is_unsupported(message))

    def _failure(self, reply: Message) -> Outcome:
        process = self._process
        phase = wire.PHASES[max(process.status[STATUS_PHASE], wire.LOAD)]
        if reply[0] == "timeout":
            return TimedOut(phase, reply[1])
        if reply[0] == "memory":
            return Died(Crash("memory", phase, reason="out of memory"))
        started = self._ready()
        if started.coverage is not None and started.counters:
            counters = np.frombuffer(process.last_counters(started.counters), np.uint8)
            started.coverage.fold(counters, process.status[STATUS_RUN])
        return Died(anatomy.examine(reply[1], phase, process.death_record(), process.output()))

    def _give_up_breakpoints(self) -> bool:
        """A trap that our handler never saw is our own breakpoint, in code that blocks or takes SIGTRAP."""
        started, note = self._ready(), "the runtime blocks or takes SIGTRAP, so its breakpoints were removed"
        if started.coverage is None or started.coverage_note == note or any(self._process.death_record()[:4]):
            return False
        self._process.channel.send(("disarm",))
        self._started = started._replace(coverage_note=note)
        return True

    def _exchange(self, request: Message, seconds: float, graph: Graph, stacks: Sequence[Any]) -> Message:
        process, wanted = self._process, needs.Needs(0, 0)

        def more() -> tuple[float, int]:
            nonlocal wanted
            wanted = needs.needs_of(graph, [stack[0] for stack in stacks])
            return (0, 0) if wanted.memory > self.memory_ceiling else wanted

        if self._broken:
            raise HarnessError(self._broken)
        try:
            if not process.worker:
                process.fork()
                self._baseline = process.resident()
            process.channel.send(request)
            reply = process.wait(seconds, self._baseline + self.memory_limit, more)
        except (EOFError, ConnectionError):
            raise self._break(f"its process {process.ending()}\n{process.output()[-2000:]}") from None
        except BaseException:
            self._end_worker()  # Or the next case would get this one's answer.
            raise
        kind = reply[0]
        if kind == "died":
            process.worker, self._loaded = 0, None
        elif kind in ("timeout", "memory"):
            self._end_worker()
            if wanted.memory > self.memory_ceiling:
                why = f"it may need {wanted.memory >> 20:,} MiB, of at most {self.memory_ceiling >> 20:,}"
                return "refused", "run", why, True
        elif kind == "failed":
            raise self._break(reply[1])
        return reply

    def _end_worker(self) -> None:
        self._loaded = None
        try:
            self._process.kill_worker()
        except EOFError:
            raise self._break(f"its process {self._process.ending()}") from None

    def _break(self, cause: str) -> HarnessError:
        self._broken = f"engine {self.spec} {'failed' if self._started else 'cannot start'}: {cause}".strip()
        self.close()
        return HarnessError(self._broken)

    def _ready(self) -> Started:
        if self._started is None:
            if self._broken:
                raise HarnessError(self._broken)
            process = self._process
            try:
                self._started = shake_hands(process, self._wants_coverage, self._no_handlers, self._warm_up)
            except (EOFError, ConnectionError):
                raise self._break(f"{self.python} {process.ending()}\n{process.output()[-2000:]}") from None
            except NotStarted as error:
                cause, missing = error.args
                if not (missing and self.adapter.extra and self.spec == self.name):
                    raise self._break(cause) from None
                install = f'pip install ".[{self.adapter.extra}]"'
                advice = self._break(f"{cause}. Install it with `{install}` in a clone of onnxfuzz")
                raise NotInstalled(*advice.args) from None
            except BaseException as error:
                self._break(f"its start was cut short by {error!r}")
                raise
        return self._started

    def _warm_up(self) -> Message | None:
        if not self.adapter.warms_up:
            return None
        graph, feeds, options = small_case()
        return self._request(graph, options, 1, [feed[np.newaxis] for feed in feeds], False, True)


def small_case() -> Case:
    """A division that any runtime can do."""
    feeds = np.array([6, 1], np.float32), np.array([2, 4], np.float32)
    a, b, y = (Port(name, feeds[0].dtype, (2,)) for name in "aby")
    return Case(Graph((Node("Div", ("a", "b"), ("y",), {}),), (a, b), {}, (y,), 13), feeds)
