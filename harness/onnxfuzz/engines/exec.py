"""`exec:COMMAND`: a program in any language, run for each case or serving many on a pipe (docs/exec.md)."""

from __future__ import annotations

import inspect
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, Case, Graph, Options
from onnxfuzz.engines import children
from onnxfuzz.engines.adapter import Adapter, EngineBroken, Runner, Unsupported, repeated, start_seconds
from onnxfuzz.errors import BadInput

if TYPE_CHECKING:
    from onnxfuzz.engines.exec_client import FolderProgram, PipeProgram

FOLDER_VARIABLE = "RUNTIME_FOLDER"
"""Names the folder in which a `repro.py` starts the command, if that is not the working folder."""
_SANITIZERS = {
    "ASAN_OPTIONS": "abort_on_error=1:detect_leaks=0",
    "MSAN_OPTIONS": "abort_on_error=1",
    "UBSAN_OPTIONS": "abort_on_error=1",
}
"""A sanitizer otherwise exits with status 1, which the simple form takes for a clean error."""
_LAUNCH = f"""\
# The guard ends the program and its children when this script ends, however that happens.
guard = subprocess.Popen(["sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
launch = dict(
    cwd=os.environ.get("{FOLDER_VARIABLE}"),  # run this where the command works, or name that folder here
    env=dict({_SANITIZERS!r}, **os.environ),
    preexec_fn=lambda: os.setpgid(0, guard.pid),
)
if not shutil.which(os.path.join(launch["cwd"] or "", command[0]) if "/" in command[0] else command[0]):
    raise FileNotFoundError(command[0])"""


class Exec(Adapter):
    """The `exec:` adapter. A subclass overrides `prepare`, `command` and perhaps `load_options`."""

    name = "exec"
    _program: FolderProgram | PipeProgram
    _scratch: tempfile.TemporaryDirectory[str] | None = None
    _loads = 0
    _broken = ""

    def command(self) -> list[str]:
        """The program and its arguments. A last argument of "-" chooses the fast form."""
        try:
            words = [os.path.expanduser(word) for word in shlex.split(self.argument)]
        except ValueError as error:
            raise BadInput(f"cannot split the command {self.argument!r} into words: {error}") from None
        if words in ([], ["-"]):
            raise BadInput("name the program to run, such as exec:./my_runtime")
        return words

    def script_command(self) -> str:
        """The command in a `repro.py`, as a Python expression."""
        return repr(self.command())

    def load_options(self, options: Options) -> dict[str, str]:
        """The `KEY=VALUE` words of a `load` request. Values are percent-encoded where they need it."""
        return {"optimise": str(int(options.optimise)), "threads": str(options.threads)}

    @property
    def _fast(self) -> bool:
        return self.name != Exec.name or self.command()[-1] == "-"

    def _option_words(self, options: Options) -> str:
        return " ".join(f"{key}={quote(text, ',:;=/')}" for key, text in self.load_options(options).items())

    # These methods run in the fuzzer's process.

    def prepare(self) -> str:
        program = self.command()[0]
        if shutil.which(program) is None:
            if os.path.isfile(program):
                why = "is not executable" if "/" in program else f"is not on PATH: write ./{program}"
            else:
                why = "was not found"
            raise BadInput(f"engine exec:{self.argument}: the program {program!r} {why}")
        if self._fast:
            return ""
        self._scratch = tempfile.TemporaryDirectory(prefix="onnxfuzz-", ignore_cleanup_errors=True)
        return self._scratch.name

    def close(self) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()

    def environment(self) -> dict[str, str]:
        if self.asan:
            return {}
        return {name: f"{os.environ.get(name, '')}:{ours}".lstrip(":") for name, ours in _SANITIZERS.items()}

    def for_worker(self, graph: Graph) -> bytes:
        import onnx

        if self._fast and any(is_container(port.dtype) for port in (*graph.inputs, *graph.outputs)):
            raise Unsupported("the fast form carries only tensors, and no sequence, optional or map")
        model = self.lower(graph)
        if graph.origin is not None:
            # Feeds go by position to the inputs without an initializer, so a fed one must lose its default.
            defaults = {tensor.name for tensor in onnx.load_from_string(model).graph.initializer}
            if any(port.name in defaults for port in graph.inputs):
                return self.lower(replace(graph, serialised=None))
        return model

    def reproducer(self, case: Case) -> tuple[str, str]:
        from onnxfuzz.engines import exec_client as client

        if self._fast:
            classes: list[type] = [client.ProgramEnded, client.ProtocolBroken, client.PipeProgram]
            imports, lines = [client.IMPORTS, "import shutil"], ["program = PipeProgram(command, **launch)"]
        else:
            classes = [client.ProgramEnded, client.FolderProgram]
            imports = [client.IMPORTS, "import shutil, tempfile"]
            lines = [
                "scratch = tempfile.TemporaryDirectory()",
                "program = FolderProgram(command, scratch.name, **launch)",
            ]
        imports += [*map(inspect.getsource, classes), f"command = {self.script_command()}", _LAUNCH]
        lines += [
            f"program.load(model, {self._option_words(case.options)!r})",
            repeated("outputs = program.run(list(feeds.values()))", case),
            *["program.free()"] * self._fast,
        ]
        return "\n".join(imports), "\n".join(lines)

    # These methods run in the worker.

    def start(self) -> str:
        """Try the program once, so that a wrong command is an error and not a finding in every case."""
        from onnxfuzz.engines.exec_client import FolderProgram

        if not self._fast:
            self._program = FolderProgram(self.command(), os.path.join(self.prepared, "case"))
            self._try_folder_form()
            return "unversioned"
        with self.running() as program:
            return program.version or "unversioned"

    @contextmanager
    def running(self) -> Iterator[PipeProgram]:
        """Run the program in the fast form for the duration of a `with` block, in the workers' parent."""
        program = self._greet(start_new_session=True)
        try:
            yield program
        finally:
            program.process.stdin.close()
            program.process.stdout.close()
            with suppress(subprocess.TimeoutExpired):
                program.process.wait(0.5)
            with suppress(OSError):
                os.killpg(program.process.pid, signal.SIGKILL)
            program.process.wait()

    def forked(self) -> None:
        if self._fast:
            self._program = self._greet()

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        self._loads += 1
        self._call(self._program.load, model, self._option_words(options))
        return _LoadedModel(self)

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call the program, and make its errors and crashes look like those of an in-process runtime."""
        from onnxfuzz.engines.exec_client import FolderProgram, ProgramEnded, ProtocolBroken

        if self._broken:
            raise EngineBroken(self._broken)
        printed = children.printed_size()
        try:
            return method(*arguments)
        except ProgramEnded as ended:
            children.end_as(ended.status)
        except ProtocolBroken as error:
            self._broken = str(error)
            raise EngineBroken(self._broken) from None
        except RuntimeError as error:
            said = children.printed_since(printed) if isinstance(self._program, FolderProgram) else ""
            kind = Unsupported if isinstance(error, NotImplementedError) else RuntimeError
            raise kind(said or str(error)) from None

    def _greet(self, **launch: Any) -> PipeProgram:
        from onnxfuzz.engines.exec_client import PipeProgram, ProgramEnded, ProtocolBroken

        printed = children.printed_size()
        try:
            return PipeProgram(self.command(), 0.8 * start_seconds(), **launch)
        except ProgramEnded as ended:
            cause = f"the program {children.ending(ended.status)} before its greeting"
        except (ProtocolBroken, OSError) as error:
            cause = str(error)
        raise EngineBroken(f"{cause}\n{children.printed_since(printed)}".strip())

    def _try_folder_form(self) -> None:
        """Try the folder form on a plain Div.

        A signal or a hang is not an error here: fuzzing will report it.
        """
        import numpy as np
        import onnx.parser

        from onnxfuzz.engines.exec_client import FolderProgram, ProgramEnded

        trial = FolderProgram(self.command(), os.path.join(self.prepared, "trial"), timeout=self.timeout)
        model = onnx.parser.parse_model(
            '<ir_version: 7, opset_import: ["": 13]> g (float[2] a, float[2] b) => (float[2] y)'
            "{y = Div(a, b)}"
        )
        trial.load(model.SerializeToString())
        printed = children.printed_size()
        try:
            with suppress(NotImplementedError, subprocess.TimeoutExpired):
                trial.run([np.array([6, 1], np.float32), np.array([2, 4], np.float32)])
            return
        except ProgramEnded as ended:
            if children.unwrapped(ended.status) < 0:
                return
            cause = children.ending(ended.status) if ended.status else "wrote no output_0.pb"
        except (OSError, RuntimeError, ValueError) as error:
            cause = f"failed ({error})"
        raise EngineBroken(
            f"on the folder of a plain Div, the program {cause}. It must write the output, or exit "
            "with 77 for unsupported. For the fast form, end the command with ` -`.\n"
            f"{children.printed_since(printed)}"
        )


class _LoadedModel:
    """A `Runner` that frees the program's model when it is freed, so a crash is blamed on the right case."""

    def __init__(self, adapter: Exec) -> None:
        self._adapter, self._number = adapter, adapter._loads

    def __call__(self, feeds: Sequence[Array]) -> Sequence[Array]:
        outputs: list[Array] = self._adapter._call(self._adapter._program.run, feeds)
        return outputs

    def __del__(self) -> None:
        free = getattr(self._adapter._program, "free", None)
        if free is not None and self._number == self._adapter._loads:
            with suppress(Exception):  # The next request reports a broken protocol.
                self._adapter._call(free)
