"""The interface that each runtime implements, in one file of this package.

An adapter is used both in the fuzzer's process and in the worker. The worker may be another interpreter that
holds only NumPy and the runtime, so an adapter's module imports nothing else at its top.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from onnxfuzz.case.model import Array, Case, Graph, Options
from onnxfuzz.engines.outcome import Outcome, Returned
from onnxfuzz.errors import BadInput, HarnessError

if TYPE_CHECKING:
    from pathlib import Path

    from onnxfuzz.engines.profile import Accuracy, Limit
    from onnxfuzz.engines.trades import Trades

Runner = Callable[[Sequence[Array]], Sequence[Array]]
"""A loaded model. It takes the feeds in the order of the inputs, and returns the outputs in order."""


DTYPES = frozenset(
    {"bool", "float16", "bfloat16", "float32", "float64"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)
"""The names of all dtypes that cases are generated in."""


class NotInstalled(HarnessError):
    """The runtime, or a tool that the adapter needs, is absent. The message says how to install it."""


class EngineBroken(HarnessError):
    """Raised in a worker when no later answer of the runtime could be trusted. The engine is then closed."""


class Unsupported(Exception):
    """Raised by an adapter, in either process, for a case that its runtime has no way to express."""


FILE = b"\1"
"""The prefix that marks a path given to `Adapter.load`. No protobuf message starts with this byte."""


START_VARIABLE = "ONNXFUZZ_START_SECONDS"


def start_seconds() -> int:
    """Return how many seconds a runtime may take to start."""
    given = os.environ.get(START_VARIABLE, "30")
    if not given.isdecimal():
        raise BadInput(f"{START_VARIABLE} must be a number of seconds, not {given!r}")
    return int(given)


def as_tensor(output: object) -> Array:
    if output is None or isinstance(output, (list, tuple, dict)):
        raise TypeError(f"an output is {'None' if output is None else type(output).__name__}, not a tensor")
    return np.asarray(output)


def path_or_bytes(model: bytes) -> str | bytes:
    return os.fsdecode(model[1:]) if model.startswith(FILE) else model


def beside_script(case: Case) -> list[str]:
    """Return a reproducer's line that makes `model` a path, if the runtime must read external data."""
    origin = case.graph.origin
    return (
        ['model = str(here / "model.onnx")  # with its external data'] if origin and origin.locations else []
    )


def repeated(statements: str, case: Case) -> str:
    """Return a reproducer's lines that run the `earlier` feeds, then run `feeds` `options.runs` times."""
    lines = []
    if case.earlier:
        lines += ["last = feeds", "for feeds in earlier:  # the same session runs these first", "    try:"]
        lines += [indent(statements, " " * 8), "    except Exception:", "        pass", "feeds = last"]
    if case.options.runs > 1:
        statements = f"for _ in range({case.options.runs}):\n{indent(statements, ' ' * 4)}"
    return "\n".join([*lines, statements])


def named_sizes(declared: Iterable[Sequence[Any] | None], feeds: Iterable[Any]) -> dict[str, int]:
    """The size that the feeds give each named dimension of the inputs."""
    pairs = (zip(shape or (), getattr(x, "shape", ())) for shape, x in zip(declared, feeds))  # noqa: B905
    return {name: size for pair in pairs for name, size in pair if isinstance(name, str)}


@dataclass(frozen=True)
class Support:
    """What an engine claims to support. It guides the generator, and never decides a verdict."""

    ops: Mapping[str, frozenset[str]] | None = None
    """Maps an operator's key to the dtype names of its first data operand. None claims all of ONNX."""
    opsets: range = range(13, 22)
    threads: bool = False
    optimiser: bool = False
    """Whether `Options.threads` and `Options.optimise` change anything."""
    switches: tuple[str, ...] = ()
    """Optimisers that replace whole kernels, so that fuzzing must also run with each one disabled."""
    max_nodes: int = 40
    functions: bool = False
    """Whether it runs the functions that a model defines."""
    slow_load: bool = False
    """Whether loading compiles the model. Each model is then given many more feeds."""
    dtypes: frozenset[str] = DTYPES
    """The dtypes of every operator, when `ops` is None."""
    intermediates: bool = True
    """Whether all outputs come from one computation, so that each node can be judged from the one before."""
    lossy: bool = False
    """Whether its defaults include rewrites that lose accuracy, which `Options.lossy` leaves on."""
    settings: tuple[str, ...] = ()
    """The values of `Options.settings` that must not change a result. If a name repeats, the last wins."""
    lossy_settings: tuple[str, ...] = ()
    """The values of `Options.settings` that lose accuracy by design."""
    uses: tuple[str, ...] = ()
    """The ways of using a session, from `case/uses.py`, that `Options.settings` may hold too."""
    passes: tuple[str, ...] = ()
    """Optimisers of the graph. Fuzzing now and then disables one, so that the others meet its patterns."""
    limits: tuple[Limit, ...] = ()
    """What the engine's profiles say that it lacks. `Engine` fills this in, not the adapter."""

    @property
    def lacks(self) -> frozenset[str]:
        """The operators and traits that it lacks in every dtype, such as "LSTM layout=1"."""
        return frozenset(op for limit in self.limits for op in limit.ops if limit.rules_out(op, ""))

    def allows(self, op: str, dtype: str) -> bool:
        claimed = dtype in (self.dtypes if self.ops is None else self.ops.get(op, ()))
        return claimed and not any(limit.rules_out(op, dtype) for limit in self.limits)


class Adapter(ABC):
    name: ClassVar[str]
    distribution: ClassVar[str] = ""
    """The PyPI name, for `NAME==VERSION` and bisection."""
    oldest: ClassVar[str] = "0"
    """The first release with the API that the adapter uses. Bisection goes no further back."""
    extra: ClassVar[str] = ""
    """The extra of onnxfuzz that installs the runtime."""
    model_file: ClassVar[str] = "model.onnx"
    """The file name under which a finding stores the result of `lower`."""
    profiles: ClassVar[tuple[str, ...]] = ()
    """The names of the files in `profiles/` that hold the runtime's limits (docs/profiles.md)."""
    reads_files: ClassVar[bool] = False
    """Whether the runtime opens ONNX files itself. `load` then gets a user's model as `FILE` and its path."""
    timeout: ClassVar[float] = 5.0
    """The seconds that one load or one run may take."""
    cpuid_readers: ClassVar[tuple[str, ...]] = ()
    """Globs, relative to a folder of `sys.path`, of the libraries that pick their kernels by `cpuid`."""
    runs_on_arm: ClassVar[bool] = False
    """Whether `--cpu neon` and `--cpu sve` can run the aarch64 wheel of `distribution`."""
    warms_up: ClassVar[bool] = False
    """Whether the parent runs a trivial model before it forks. Keep it off if that would start threads."""
    falls_back: ClassVar[bool] = False
    """Whether it hands the nodes that it lacks to another implementation. `placement` then says which."""

    def __init__(self, argument: str = "") -> None:
        self.argument = argument
        """What follows the colon in the engine's name."""
        self.asan = False
        """Whether the worker runs under AddressSanitizer. Memory pools would then hide overruns."""
        self.prepared = ""
        """What `prepare` returned."""
        self.accuracy: Sequence[Accuracy] = ()
        """What the engine's profiles say about its accuracy. `Engine` fills this in."""
        self.enter: Callable[[str], None] = lambda phase: None
        """`load` calls this with "import" or "compile" to name the phase that a failure belongs to."""
        self.crashed_child: Callable[[], int] = lambda: 0
        """In a worker, returns the signal that crashed a child, or 0. The first call starts the watching."""

    # These methods run in the fuzzer's process.

    def prepare(self) -> str:
        """Do any work that must precede the worker's start, such as compiling. It may raise `BadInput`."""
        return ""

    def close(self) -> None:  # noqa: B027
        """Remove what `prepare` made. The workers have ended."""

    def device(self) -> str:
        """Name the device that the runtime computes on, unless it is the CPU. Called after `prepare`."""
        return ""

    def companions(self, release: str) -> list[str]:
        """Return the pip requirements to install beside a release of `distribution`."""
        return ["numpy"]

    def environment(self) -> dict[str, str]:
        """Variables to set for the worker. Called after `prepare`."""
        return {}

    def lower(self, graph: Graph) -> bytes:
        """Serialise the model in the runtime's own format."""
        from onnxfuzz.case.codec import model_bytes

        try:
            return model_bytes(graph)
        except BadInput as error:  # The model is too large for one protobuf message.
            raise Unsupported(str(error)) from None

    def as_default(self, options: Options) -> Options:
        """The options nearest to these that `reproducer` turns into the runtime's own defaults."""
        return options

    def trades(self, case: Case) -> Trades:
        """The trades of accuracy for speed that the runtime may make in this case (docs/trades.md)."""
        from onnxfuzz.engines.trades import Trades

        return Trades()

    def source_file(self, name: str, libraries: Sequence[Path]) -> str:
        """The file that holds an optimiser, a class, or the kernel of an operator, if that can be known."""
        return ""

    def results(self, returned: Returned, case: Case) -> Outcome:
        """Convert what the worker returned into the outcome, if it is not yet the case's outputs."""
        return returned

    def for_worker(self, graph: Graph) -> bytes:
        """Return the bytes to pass to `load`. An adapter may send less than the whole model."""
        return self.lower(graph)

    def model_file_for(self, graph: Graph, options: Options) -> Path | None:
        """Write the model to a file for `load`, if the options need one.

        The file lasts until the next call.
        """
        return None

    def at_level(self, imports: str, options: Options) -> str:
        """Prefix a reproducer's imports with lines that hide instruction sets newer than `options.cpu`."""
        from onnxfuzz.native import cpuid, hwcap

        if options.cpu in hwcap.KEPT:
            return f"{hwcap.source(options.cpu)}\n{imports}"
        return f"{cpuid.source(self.cpuid_readers, options.cpu)}\n{imports}" if options.cpu else imports

    @abstractmethod
    def reproducer(self, case: Case) -> tuple[str, str]:
        """Return source text for `repro.py`: its import lines, and the lines that run the case.

        The latter can use `model` (the bytes of `model_file`) and `feeds` (a dict of arrays, in the order of
        the inputs), and must leave a list of arrays in `outputs`. The lines from `repeated` also use
        `earlier`, a list of such dicts. Any text from the case must go in through `repr`.
        """

    # These methods run in the worker.

    @abstractmethod
    def start(self) -> str:
        """Import the runtime and return its version. Runs once, in the parent that forks the workers."""

    def forked(self) -> None:  # noqa: B027
        """Prepare a newly forked worker for its first case. No case's time limit covers this."""

    def support(self) -> Support:
        return Support()

    def libraries(self) -> list[str]:
        """Paths of the shared libraries to take native coverage from."""
        return []

    def scripts(self) -> list[str]:
        """Paths of the runtime's Python files, or folders of them, to take line coverage from."""
        return []

    def counters(self) -> Array | None:
        """A writable uint8 view of the runtime's inline coverage counters, if it was built with them."""
        return None

    def watch_operands(self, log: memoryview | None) -> None:  # noqa: B027
        """Start logging comparisons and divisions to `log`, or stop if it is None. It needs `counters`."""

    @abstractmethod
    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        """Load what `lower` gave. `inputs` are the names of the feeds."""

    def save_optimised(self, model: bytes, options: Options, path: str) -> None:
        """Write the ONNX model that the optimiser makes of this one. Its weights may be left out."""
        raise Unsupported("the runtime does not show its optimised model")

    def placement(self, model: bytes, options: Options) -> tuple[list[str], list[str]]:
        """The names of the nodes that the runtime runs itself, and of those that fall back."""
        raise Unsupported("the runtime does not say where its nodes run")

    def fired(self, model: bytes, options: Options, sizes: Mapping[str, int]) -> list[str]:
        """Return those of `optimisers` that report a change to this model. `sizes` are its `named_sizes`."""
        return []

    def optimisers(self) -> list[str]:
        """The names that `Options.disabled` accepts."""
        return []
