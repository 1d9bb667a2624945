"""A runtime as the fuzzer sees it: cases go in and outcomes come out, whatever the runtime does with them."""

import os
import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import onnx

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, Case, Graph, Node, Options, Port
from onnxfuzz.case.processors import ARM_LEVELS, arm_levels_within, emulated
from onnxfuzz.engines import registry, user_profiles, wire
from onnxfuzz.engines.adapter import FILE, Adapter, Support, Unsupported, named_sizes
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.lacking import is_lacked, supported
from onnxfuzz.engines.needs import Resources, needs_of
from onnxfuzz.engines.outcome import Died, Outcome, Refused, Returned
from onnxfuzz.engines.placement import ALL_ITS_OWN, Placement, numbered, placement_of
from onnxfuzz.engines.process import Process
from onnxfuzz.engines.profile import merged
from onnxfuzz.engines.profile_file import shipped_profile
from onnxfuzz.engines.scripts import Scripts
from onnxfuzz.engines.supervisor import Supervisor
from onnxfuzz.engines.wire import STATUS_PHASE, STATUS_RUN, Message, Request
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.native import cpuid, hwcap, operands, x86_tools
from onnxfuzz.native.coverage import Coverage
from onnxfuzz.native.location import Location

_NO_ANSWER = ("died", "timeout", "memory")
_DIGEST_SECONDS = 120
_FROM_A_FILE = re.compile(r"Load model from .*? failed:", re.S)
"""onnxruntime adds this to an error when it reads a file, also behind a user's module or program.

It is removed, so that an error from a file can be compared with one from a model in memory.
"""


class _Runs(NamedTuple):
    """Cases that differ only in their feeds."""

    graph: Graph
    options: Options
    number: int
    stacks: Sequence[Array]
    earlier: tuple[tuple[Array, ...], ...] = ()

    @classmethod
    def of(cls, case: Case) -> "_Runs":
        stacks = [np.asarray(feed)[np.newaxis] for feed in case.feeds]
        return cls(case.graph, case.options, 1, stacks, case.earlier)

    def case(self, run: int) -> Case:
        return Case(self.graph, tuple(stack[run, ...] for stack in self.stacks), self.options, self.earlier)


class Engine:
    """A runtime in worker processes. The constructor starts them, and the first use waits for the start."""

    def __init__(
        self,
        spec: str,
        *,
        coverage: bool = False,
        asan: bool = False,
        timeout: float | None = None,
        baseline_of: str = "",
        emulates: Collection[str] = ARM_LEVELS,
    ) -> None:
        """If `baseline_of` names an engine, the user's profiles for that engine apply to this one too.

        A case whose level needs the Arm emulator is unsupported, unless `emulates` has that level or a
        newer one.
        """
        self.emulates = arm_levels_within(emulates)
        parsed = registry.parse(spec)
        self.spec, self.name, self.asan = spec, parsed.name, asan
        self.adapter = adapter = registry.adapter_for(spec)
        names = {self.name, baseline_of or self.name}
        chosen = [profile for profile in user_profiles.in_use() if any(map(profile.is_for, names))]
        self.profile = merged([*map(shipped_profile, adapter.profiles), *chosen])
        adapter.accuracy = self.profile.accuracy
        self.timeout = adapter.timeout * (4 if asan else 1) if timeout is None else timeout
        self.suspects: list[Case] = []
        """Cases that ran normally, but whose worker died when their model was freed before the next load.

        After `refresh`, `run` frees the model before it answers, so the crash is attributed to the right
        case.
        """
        adapter.asan = asan
        adapter.prepared = adapter.prepare()
        self.supervisor = Supervisor(spec, parsed, adapter, coverage, self._warm_up)
        self.python = self.supervisor.python
        self.scripts = Scripts()
        self._loaded: _Runs | None = None
        self._emulated: list[str] = []
        self._placed: tuple[Graph, Options, Placement] | None = None
        self._cpu_provider: Engine | None = None
        self._refreshed = False
        self._gives_outputs = type(adapter).results is Adapter.results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def version(self) -> str:
        return self.supervisor.ready().version

    @cached_property
    def build(self) -> tuple[str, str]:
        """The installed release, and a digest of the runtime's code. Each is "" if it cannot be known."""
        self.supervisor.ready()
        self._have_worker(Options())
        reply = self.supervisor.exchange(("build",), _DIGEST_SECONDS, lambda: Resources(0, 0))
        return (reply[1], reply[2]) if reply[0] == "answer" else ("", "")

    @cached_property
    def support(self) -> Support:
        return supported(self.supervisor.started_at(next(iter(self._emulated), "")).support, self.profile)

    @property
    def optimisers(self) -> list[str]:
        builds = map(self.supervisor.started_at, ("", *self._emulated))
        return list(dict.fromkeys(name for build in builds for name in build.optimisers))

    @property
    def coverage(self) -> Coverage | None:
        return self.supervisor.ready().coverage

    @property
    def coverage_note(self) -> str:
        """Why native coverage is off although it was asked for, or ""."""
        started = self.supervisor.ready()
        if self._emulated and started.coverage is not None:
            return f"the Arm emulator gives none at --cpu {' or '.join(self._emulated)}"
        return started.coverage_note

    @property
    def cpus(self) -> tuple[str, ...]:
        """This machine's levels of `Options.cpu`, the newest first, then those emulated by `require_cpu`.

        An engine with none ignores the option.
        """
        levels = (*cpuid.levels(), *hwcap.levels(), *arm_levels_within(self._emulated))
        return levels if self.adapter.cpuid_readers else ()

    def require_cpu(self, level: str) -> None:
        """Raise `BadInput` if the level is not available, and install the emulator if the level needs it."""
        if emulated(level) and level not in self._emulated:
            try:
                self.supervisor.python_at(level)
            except Unsupported as error:
                raise BadInput(f"--cpu {level} cannot be used: {error}") from None
            self._emulated.append(level)
            vars(self).pop("support", None)
        if not self.adapter.cpuid_readers:
            raise BadInput(f"--cpu cannot hide instruction sets from engine {self.spec}")
        if level in cpuid.MASKS:
            x86_tools.require(x86_tools.ICED, f"--cpu {level}")
        if level not in self.cpus:
            raise BadInput(
                f"this machine has no {level}, only {', '.join(self.cpus) or 'other instruction sets'}"
            )

    def run(self, case: Case, *, timeout: float | None = None) -> Outcome:
        outcome = self._run(_Runs.of(case), timeout, self._refreshed).outcome(0)
        assert outcome is not None
        return outcome

    def loadable(self, case: Case) -> Case:
        """Return the case, re-serialised by us if this release calls the user's own file unsupported.

        This is for comparing releases: our serialisation has an IR version that an old release accepts.
        """
        if case.graph.origin is None:
            return case
        outcome = self.run(case)
        lacked = isinstance(outcome, Refused) and outcome.unsupported
        return case._replace(graph=replace(case.graph)) if lacked else case

    def run_batch(
        self,
        graph: Graph,
        options: Options,
        count: int,
        stacks: Sequence[Array],
        earlier: tuple[tuple[Array, ...], ...] = (),
    ) -> Batch:
        """Load the model once and run it `count` times.

        `stacks` has each input's feeds along a first axis.
        """
        return self._run(_Runs(graph, options, count, stacks, earlier))

    def watch(self, case: Case, blocks: Array | None = None) -> Batch:
        """Run a case and log the first few `operands` of its integer divisions, even if it dies.

        With `blocks`, log the divisions in those blocks, and the comparisons that could lead to a block not
        yet reached. Compiled kernels log all divisions and comparisons. The engine must have coverage on.
        """
        coverage = self.coverage
        sites = coverage.sites(blocks) if coverage is not None and self.supervisor.armed else None
        batch = self._run(_Runs.of(case), sites=sites)
        batch.operands = operands.read_log(self.supervisor.process.take_operands())
        return batch

    def surviving(self, case: Case) -> frozenset[str] | None:
        """Return the names of the tensors that survive optimisation, or None if the engine cannot tell.

        Adding only these tensors as outputs does not prevent any fusion.
        """
        if type(self.adapter).save_optimised is Adapter.save_optimised:
            return None
        with tempfile.TemporaryDirectory(prefix="onnxfuzz-") as folder:
            path = Path(folder, "optimised.onnx")
            if self._ask("save_optimised", case, str(path))[0] != "answer":
                return None
            left = onnx.load(path, load_external_data=False).graph
        written = {name for node in case.graph.nodes for name in node.outputs if name}
        return frozenset(written.intersection(name for node in left.node for name in node.output))

    def placement(self, case: Case) -> Placement:
        """Return where the case's nodes run. This loads the model, unless it was the last one asked about."""
        if not self.adapter.falls_back:
            return ALL_ITS_OWN
        graph, last = case.graph, self._placed
        if last is None or last[0] is not graph or last[1] != case.options:
            reply = self._ask("placement", case._replace(graph=numbered(graph)))
            names: tuple[list[str], list[str]] = reply[1] if reply[0] == "answer" else ([], [""])
            last = self._placed = graph, case.options, placement_of(graph, *names)
        return last[2]

    def fired(self, case: Case) -> list[str]:
        """Return the optimisers that report a change to the case's model. The logging adds coverage."""
        reply = self._ask("fired", case, named_sizes((port.shape for port in case.graph.inputs), case.feeds))
        return reply[1] if reply[0] == "answer" else []

    def refresh(self) -> None:
        """Have the next case run in a newly forked process."""
        self._refreshed = True
        self.supervisor.end_worker()

    def self_test(self) -> None:
        """Crash a worker on purpose, and raise `HarnessError` if the crash is not seen."""
        supervisor = self.supervisor
        supervisor.ready()
        supervisor.have_worker()
        reply = supervisor.exchange(("crash",), 30, lambda: Resources(0, 0))
        outcome = supervisor.failure(reply) if reply[0] == "died" else None
        if not isinstance(outcome, Died) or outcome.crash.phase != "run":
            raise HarnessError(f"engine {self.spec}: a deliberate crash of its worker went unseen")
        if self.coverage is not None:
            self.coverage.take_news(1)

    def cpu_seconds(self) -> float:
        return self.supervisor.cpu_seconds()

    @property
    def cpu_provider(self) -> "Engine | None":
        """If this engine is a provider, the CPU provider of the same build. It starts on first use."""
        if self.adapter.falls_back and self._cpu_provider is None:
            family = registry.parse(self.spec).family
            self._cpu_provider = Engine(self.spec.replace(self.name, family, 1), asan=self.asan)
        return self._cpu_provider

    def close(self) -> None:
        self.supervisor.close()
        self.scripts.close()
        if self._cpu_provider is not None:
            self._cpu_provider.close()

    def _run(
        self, runs: _Runs, timeout: float | None = None, release: bool = False, sites: bytes | None = None
    ) -> Batch:
        supervisor, count = self.supervisor, runs.number
        coverage = (supervisor.started or supervisor.ready()).coverage
        try:
            had_worker = self._have_worker(runs.options)
            process, last = supervisor.process, self._loaded
            kept = last is not None and last[0] is runs.graph and last[1] == runs.options
            kept = kept and sites is None and not (runs.earlier or (last and last.earlier))
            request = self._request(process, runs, kept, release, sites)
        except Unsupported as error:
            return Batch(None, [Refused("load", str(error), True)] * count, (0,) * count)
        reply = supervisor.exchange(request, timeout or self.timeout, lambda: needs_of(runs.case(0)))
        self._refreshed = False
        kind = reply[0]
        if kind in _NO_ANSWER:
            phase = process.status[STATUS_PHASE]
            # The worker failed before it began on this case, so run the case again.
            if had_worker and phase in (wire.IDLE, wire.RELEASE):
                if last is not None and phase == wire.RELEASE:
                    self.suspects[:] = map(last.case, range(last.number))
                return self._run(runs, timeout, release, sites)
            if supervisor.gave_up_breakpoints(reply):
                return self._run(runs, timeout, release)
            failure: Outcome = supervisor.failure(reply)
            culprit = process.status[STATUS_RUN] if phase == wire.RUN else None
            stacked, outcomes = None, [failure if culprit in (None, run) else None for run in range(count)]
        else:
            self._loaded = None if release or kind == "refused" else runs
            if kind == "stacked":
                stacked, outcomes = [process.channel.unpack(*packed) for packed in reply[1]], []
            else:
                stacked, outcomes = None, self._outcomes(reply, runs)
            if not self._gives_outputs:
                given = map(Batch(stacked, outcomes, ()).outcome, range(count))
                stacked, outcomes = None, [self._results(o, runs.case(run)) for run, o in enumerate(given)]
        if coverage is None:
            return Batch(stacked, outcomes, (0,) * count)
        return Batch(stacked, outcomes, *coverage.take_news(count))

    def _have_worker(self, options: Options) -> bool:
        """Make sure that there is a worker at the case's CPU level. Return whether it already existed."""
        supervisor, level = self.supervisor, options.cpu if self.adapter.cpuid_readers else ""
        if level != supervisor.level:
            if emulated(level):
                if level not in self.emulates:
                    raise Unsupported(f"the case needs Arm, which is emulated only with --cpu {level}")
            elif level and level not in self.cpus:
                raise Unsupported(f"the case needs a processor with {level}")
            supervisor.switch(level)
        supervisor.replace_leaky_worker()
        if not (had_worker := supervisor.have_worker()):
            self._loaded = None
        return had_worker

    def _request(
        self, process: Process, runs: _Runs, kept: bool, release: bool, sites: bytes | None
    ) -> Message:
        graph, pack = runs.graph, process.channel.pack
        model = None if kept else self._model(graph, runs.options)
        outputs = []
        if self._gives_outputs and any(port.dtype.names for port in (*graph.inputs, *graph.outputs)):
            outputs = [wire.code_of(port.dtype) if is_container(port.dtype) else "" for port in graph.outputs]
        inputs, stacks = [port.name for port in graph.inputs], list(map(pack, runs.stacks))
        earlier = [list(map(pack, feeds)) for feeds in runs.earlier]
        return "run", *Request(
            model, inputs, tuple(runs.options), runs.number, stacks, release, outputs, earlier, sites
        )

    def _model(self, graph: Graph, options: Options) -> bytes:
        if path := self.adapter.model_file_for(graph, options):
            return FILE + os.fsencode(path)
        if self.adapter.reads_files and graph.origin is not None and graph.origin.is_intact():
            return FILE + os.fsencode(graph.origin.path)
        return self.adapter.for_worker(graph)

    def _ask(self, method: str, case: Case, *more: Any) -> Message:
        """Call a method of the adapter on the case's model, in the worker."""
        self.supervisor.ready()
        try:
            self._have_worker(case.options)
            request = (method, self.adapter.for_worker(case.graph), tuple(case.options), *more)
        except Unsupported as error:
            return "refused", "load", str(error), True
        self._loaded = None
        return self.supervisor.exchange(request, self.timeout, lambda: needs_of(case))

    def _outcomes(self, reply: Message, runs: _Runs) -> list[Outcome | None]:
        if reply[0] == "refused":
            return [self._refused(runs.case(0), *reply[1:])] * runs.number
        (_, results, clobbered), unpack = reply, self.supervisor.process.channel.unpack
        return [
            self._refused(runs.case(run), *result[1:])
            if isinstance(result, tuple)
            else Returned([unpack(*packed) for packed in result], clobbered.get(run, ()))
            for run, result in enumerate(results)
        ]

    def _results(self, outcome: Outcome | None, case: Case) -> Outcome | None:
        return self.adapter.results(outcome, case) if isinstance(outcome, Returned) else outcome

    def _refused(self, case: Case, phase: str, message: str, unsupported: bool, *place: Any) -> Refused:
        message = _FROM_A_FILE.sub("", message)
        lacked = unsupported or is_lacked(self.profile, message, case)
        return Refused(phase, message, lacked, Location(*place) if place else None)

    def _warm_up(self, process: Process) -> Message | None:
        return (
            self._request(process, _Runs.of(small_case()), False, True, None)
            if self.adapter.warms_up
            else None
        )


def small_case() -> Case:
    """Return a case of one Div, which any runtime can run."""
    feeds = np.array([6, 1], np.float32), np.array([2, 4], np.float32)
    a, b, y = (Port(name, feeds[0].dtype, (2,)) for name in "aby")
    return Case(Graph((Node("Div", ("a", "b"), ("y",), {}),), (a, b), {}, (y,), 13), feeds)
