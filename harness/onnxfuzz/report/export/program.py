"""The Python program that is shared by an exported pytest file and a test folder's `run.py`.

It runs the engine in a child process, so that a crash or a hang is an ordinary test failure.
"""

import re
import textwrap
from collections.abc import Sequence

from onnxfuzz.engines.adapter import repeated
from onnxfuzz.report import repro
from onnxfuzz.report.export.subject import Subject
from onnxfuzz.report.source import assignment

_LEAST_SECONDS = 10
_USAGE = '''\
"""A regression test that needs NumPy, ONNX and the engine. It fails while the bug is there.

ONNX_TEST_BACKEND=MODULE tests that ONNX backend in place of the engine in `load_engine`.
ONNX_TEST_PYTHON=PATH runs the engine in another interpreter, such as one that has another release.
ONNX_TEST_SECONDS=N is the time after which the engine counts as hung.
"""'''
_BACKEND = """\
def load_backend(name):
    sys.path.insert(0, "")
    module = importlib.import_module(name)
    classes = [c for c in vars(module).values() if isinstance(c, type) and c is not onnx.backend.base.Backend]
    backend = [b for b in [*classes, module] if hasattr(b, "prepare")][-1]

    def run(model, feeds, earlier):
        prepared = backend.prepare(onnx.load_from_string(model))
{run}
        outputs = [outputs] if isinstance(outputs, (np.ndarray, np.generic)) else outputs
        return list(outputs.values() if isinstance(outputs, dict) else outputs)

    return run
"""
_PARENT = """\
def test_{name}():
    command = [os.environ.get("ONNX_TEST_PYTHON", sys.executable), __file__, "--child"]
    quiet = os.environ | {{"ORT_DISABLE_TELEMETRY": "1"}}
    child = subprocess.run(command, env=quiet, capture_output=True, timeout=SECONDS + 120)
    said = child.stderr.decode(errors="replace")
    assert child.returncode >= 0, f"the engine died of {{signal.Signals(-child.returncode).name}}\\n{{said}}"
    assert child.returncode == 0, said
    assert b"the case passed" in child.stdout, f"the engine ended the process early\\n{{said}}"


if __name__ == "__main__":
    if "--child" in sys.argv:
        run_case()
    else:
        test_{name}()
    print("the case passed", flush=True)
"""
_IMPORTS = "import importlib, os, signal, subprocess, sys\nimport onnx.backend.base"


def program(subject: Subject, here: str, model: Sequence[str], checks: Sequence[str], helper: str) -> str:
    """Return the test's source.

    The lines in `model` set the variables `model`, `feeds` and `earlier`. The lines in `checks` test
    `outputs`, and may call `helper`. `here` is a Python expression for the folder of the test's files.
    """
    case = subject.evidence.case
    imports, run = subject.adapter.reproducer(case)
    run_lines = [*textwrap.dedent(run).strip("\n").split("\n"), "return outputs"]
    engine = [*imports.split("\n"), "", "def run(model, feeds, earlier):", *repro.indented(run_lines)]
    runs = textwrap.indent(repeated("outputs = prepared.run(list(feeds.values()))", case), " " * 8)
    functions = [
        "\n".join(["def load_engine():", *repro.indented([*engine, "", "return run"])]),
        _BACKEND.format(run=runs),
        helper,
        "\n".join(["def run_case():", *repro.indented([*model, "", *_run_case(subject, checks)])]),
        _PARENT.format(name=subject.name),
    ]
    body = "\n\n\n".join(function.strip("\n") for function in functions if function)
    seconds = max(2 * subject.adapter.timeout, _LEAST_SECONDS)
    constants = [f'SECONDS = float(os.environ.get("ONNX_TEST_SECONDS", {seconds:g}))']
    constants += [f"here = {here}"] * bool(re.search(r"\bhere /", repro.code_of([body])))
    head = [_USAGE, "", *(f"# {line}" for line in subject.heading()), ""]
    head += repro.import_lines(_IMPORTS, repro.code_of([*constants, body]))
    return "\n".join([*head, "", *constants, "", "", body, ""])


def given(subject: Subject, *, inline: bool) -> list[str]:
    """Return the lines that set `model`, `feeds` and `earlier`.

    Raises `TooLargeToInline` if `inline` is set and they are too large.
    """
    case = subject.evidence.case
    runs = [repro.feeds_source(case, feeds, f"earlier_{n}/", inline) for n, feeds in enumerate(case.earlier)]
    return [
        *repro.model_lines(case, subject.adapter, inline),
        *assignment("feeds", repro.feeds_source(case, case.feeds, "", inline)),
        *assignment("earlier", f"[{', '.join(runs)}]"),
    ]


def _run_case(subject: Subject, checks: Sequence[str]) -> list[str]:
    finding, starved = subject.evidence.finding, repro.ran_out_of_memory(subject.evidence)
    lines = [
        'backend = os.environ.get("ONNX_TEST_BACKEND")',
        "run = load_backend(backend) if backend else load_engine()",
        *repro.GUARDED_FEEDS.split("\n") * (repro.GUARD in finding.repro_needs),
        *[repro.POISON_LINE] * (repro.POISON in finding.repro_needs),
        *[f"resource.setrlimit(resource.RLIMIT_DATA, ({repro.MEMORY_GIB} << 30,) * 2)"] * starved,
    ]
    once = ["outputs = run(model, feeds, earlier)"]
    if not subject.must_run:
        once = [
            "try:",
            *repro.indented(once),
            "except (ImportError, NameError):  # the test itself is broken",
            "    raise",
            "except Exception as error:  # no result is defined, so a clean error is fine",
            *['    assert "alloc" not in repr(error).lower() and not isinstance(error, MemoryError)']
            * starved,
            '    print("refused:", ascii(error))',
            *["else:", *repro.indented(list(checks))] * bool(checks),
        ]
    else:
        once += checks
    if subject.overwrites_input:
        lines.append("before = {name: x.tobytes() for name, x in feeds.items() if isinstance(x, np.ndarray)}")
        once += [
            "for name, data in before.items():",
            '    assert feeds[name].tobytes() == data, f"the input {name!r} now holds {feeds[name]}"',
        ]
    once.insert(0, "faulthandler.dump_traceback_later(SECONDS, exit=True)  # fail instead of hanging")
    if finding.flaky:
        once = [f"for _ in range({repro.FLAKY_TRIES}):  # it does not fail every time", *repro.indented(once)]
    return [*lines, *once]
