"""`repro.py`: a short script that needs only NumPy, ONNX and the runtime, and fails as the bug does."""

import re
import sys
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxfuzz.case.containers import kind_of
from onnxfuzz.case.model import Array, Case
from onnxfuzz.case.text import shortened
from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.kernels.bounds import Bounds, tensors_in
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.report import describe
from onnxfuzz.report.checks import checks
from onnxfuzz.report.model_source import model_source
from onnxfuzz.report.paths import without_paths
from onnxfuzz.report.source import (
    STRING_LITERAL,
    TooLargeToInline,
    assignment,
    bytes_source,
    collection,
    text,
    value_source,
)
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.evidence import Evidence

# What a script may need in order to fail, as `Finding.repro_needs` holds it.
OPTIONS = "options"
"""The script needs the session options under which the case was found, not the runtime's defaults."""
GUARD = "guard"
POISON = "poison"
FILES = "files"
EVERY_OUTPUT = "every output"
"""The script must look at every output, because a run that omits a later output raises no error itself."""

FLAKY_TRIES = 50
MEMORY_GIB = 2
_MAX_INLINE = 50_000
"""GitHub takes 65,536 characters in an issue."""
POISON_LINE = "ctypes.CDLL(None).mallopt(-6, 0x5A)  # M_PERTURB: makes glibc show uninitialised memory"
GUARDED_FEEDS = """\
def at_page_end(x):  # a copy whose next byte cannot be touched, so that an overrun faults
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0)
    placed = np.ndarray(x.shape, x.dtype, memory, size - x.nbytes)
    placed[...] = x
    return placed

feeds |= {name: at_page_end(x) for name, x in feeds.items() if getattr(x, "dtype", object) != object}
"""


def ways(evidence: Evidence, adapter: Adapter) -> list[tuple[str, ...]]:
    """List the sets of needs to try: none first, then those closer to how the failing case was run."""
    finding, case = evidence.finding, evidence.case
    aids = [(), *[(GUARD,)] * finding.memory_error, *[(POISON,)] * (finding.kind != "hang")]
    aids += [(EVERY_OUTPUT,)] * (finding.kind == "error" and len(case.graph.outputs) > 1)
    default = case._replace(options=adapter.as_default(case.options))
    own = (OPTIONS,) * (adapter.reproducer(default) != adapter.reproducer(case))
    return list(dict.fromkeys([*aids, *((*own, *aid) for aid in aids), (*own, FILES)]))


def script(evidence: Evidence, adapter: Adapter, timeout: float, record: Record | None = None) -> str:
    """Return the source of `repro.py`, with the needs that the finding records."""
    if OPTIONS not in evidence.finding.repro_needs:
        evidence = under_defaults(evidence, adapter)
    title = describe.title(evidence.finding, record)
    if FILES not in evidence.finding.repro_needs:
        with suppress(TooLargeToInline):
            if len(whole := _script(evidence, adapter, timeout, title, inline=True)) <= _MAX_INLINE:
                return whole
    return _script(evidence, adapter, timeout, title, inline=False)


def needs_files(script: str) -> bool:
    return "\nhere = " in script


def under_defaults(evidence: Evidence, adapter: Adapter) -> Evidence:
    """Switch the case to the runtime's default options.

    If those trade accuracy for speed, widen the bounds.
    """
    case = evidence.case._replace(options=adapter.as_default(evidence.case.options))
    if evidence.expected is not None and case.options.lossy != evidence.case.options.lossy:
        tight, loose = evaluate(evidence.case).outputs, evaluate(case).outputs
        if tight and loose and not _same(tight, loose):
            return replace(evidence, case=case, expected=loose)
    return replace(evidence, case=case)


def _same(these: Sequence[Bounds], those: Sequence[Bounds]) -> bool:
    return all(
        np.array_equal(a.lo, b.lo, equal_nan=a.is_float) and np.array_equal(a.hi, b.hi, equal_nan=a.is_float)
        for this, that in zip(these, those, strict=True)
        for a, b in zip(tensors_in(this), tensors_in(that), strict=True)
    )


def _script(evidence: Evidence, adapter: Adapter, timeout: float, title: str, inline: bool) -> str:
    finding, case = evidence.finding, evidence.case
    imports, run = adapter.reproducer(case)
    setup = model_lines(case, adapter, inline) if re.search(r"\bmodel\b", run) else []
    if case.earlier:
        runs = [feeds_source(case, feeds, f"earlier_{n}/", inline) for n, feeds in enumerate(case.earlier)]
        setup += ["# The same session runs these first.", *assignment("earlier", f"[{', '.join(runs)}]")]
    setup += [*assignment("feeds", feeds_source(case, case.feeds, "", inline)), ""]
    if GUARD in finding.repro_needs:
        setup += GUARDED_FEEDS.split("\n")
    if POISON in finding.repro_needs:
        setup.append(POISON_LINE)
    if finding.kind == "hang":
        setup.append(
            f"faulthandler.dump_traceback_later({timeout:.0f}, exit=True)  # fail instead of hanging"
        )
    if ran_out_of_memory(evidence):
        setup.append(f"resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_GIB} << 30, {MEMORY_GIB} << 30))")
    example = _example(evidence, adapter)
    if finding.flaky:
        example = [f"for _ in range({FLAKY_TRIES}):  # it does not fail every time", *indented(example)]
    body = [*setup, *example, 'print("passed")']
    if re.search(r"\bhere /", code_of(body)):
        body.insert(0, "here = pathlib.Path(__file__).parent")
    runtime = f"{describe.runtime_name(finding.engine)} {finding.version}".strip()
    head = [
        '"""Fails while the bug is there, and exits 0 once it is fixed."""',
        "# " + shortened(ascii(without_paths(f"{title} ({runtime})"))[1:-1], 200),
        *(["# Run it with AddressSanitizer's runtime in LD_PRELOAD."] if finding.asan else []),
    ]
    return "\n".join([*head, *import_lines(imports, code_of(body)), "", *body, ""])


def code_of(lines: list[str]) -> str:
    return re.sub(STRING_LITERAL, "", "\n".join(lines))


def import_lines(of_adapter: str, code: str) -> list[str]:
    def used(*names: str) -> list[str]:
        return [name for name in names if re.search(rf"(?<![\w.]){name}[.(]", code)]

    standard = set(used("base64", "ctypes", "faulthandler", "mmap", "pathlib", "resource", "zlib"))
    own = []
    for line in filter(None, of_adapter.split("\n")):
        names = line.removeprefix("import ").split(", ")
        if all(re.fullmatch(r"[\w.]+", n) and n.partition(".")[0] in sys.stdlib_module_names for n in names):
            standard.update(names)
        else:
            own.append(line)
    protos = (f"{kind}Proto" for kind in ("Attribute", "Map", "Optional", "Sequence", "Tensor"))
    from_onnx = used(*protos, "helper", "load_tensor", "numpy_helper")
    head = [
        *([f"import {', '.join(sorted(standard))}"] if standard else ()),
        *(f"import {name}" for name in used("ml_dtypes")),
        "import numpy as np",
        *([f"from onnx import {', '.join(from_onnx)}"] if from_onnx else []),
    ]
    return head + [line for line in own if line not in head]


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def ran_out_of_memory(evidence: Evidence) -> bool:
    return evidence.finding.crash is not None and evidence.finding.crash.signal == "memory"


def model_lines(case: Case, adapter: Adapter, inline: bool) -> list[str]:
    if not inline:
        return [f"model = (here / {text(adapter.model_file)}).read_bytes()"]
    if adapter.model_file == "model.onnx":
        with suppress(TooLargeToInline):
            return model_source(case.graph)
    return [f"# {adapter.model_file}", *assignment("model", bytes_source(adapter.lower(case.graph)))]


def feeds_source(case: Case, feeds: Sequence[Array], folder: str, inline: bool) -> str:
    items = []
    for index, (port, feed) in enumerate(zip(case.graph.inputs, feeds, strict=True)):
        source = (
            value_source(feed) if inline else stored_source(feed, f"test_data_set_0/{folder}input_{index}.pb")
        )
        items.append(f"{text(port.name)}: {source}")
    return collection("{", items, "}")


def stored_source(value: Array, path: str) -> str:
    if kind_of(value.dtype) == "tensor":
        return f'numpy_helper.to_array(load_tensor(here / "{path}")).copy()'
    kinds = {"seq": ("list", "Sequence"), "optional": ("optional", "Optional"), "map": ("dict", "Map")}
    form, message = kinds[kind_of(value.dtype)]
    return f'numpy_helper.to_{form}({message}Proto.FromString((here / "{path}").read_bytes()))'


def _run(case: Case, adapter: Adapter) -> list[str]:
    return textwrap.dedent(adapter.reproducer(case)[1]).strip("\n").split("\n")


def _example(evidence: Evidence, adapter: Adapter) -> list[str]:
    """Return the lines that run the case once and check its result."""
    finding, case = evidence.finding, evidence.case
    before, run, after = [], _run(case, adapter), []
    if finding.kind == "mismatch" and "input" in finding.symptom:
        before = ["before = {name: x.tobytes() for name, x in feeds.items() if isinstance(x, np.ndarray)}"]
        after = [
            "for name, data in before.items():",
            '    assert feeds[name].tobytes() == data, f"the input {name!r} now holds {feeds[name]}"',
        ]
    elif evidence.expected is not None and (finding.kind == "mismatch" or evidence.defined):
        every = finding.kind == "mismatch" or EVERY_OUTPUT in finding.repro_needs
        after = checks(evidence.expected, evidence.actual, every)
    elif finding.kind == "mismatch":
        plain = case._replace(options=case.options._replace(optimise=False))
        before = [*_run(plain, adapter), "unoptimised = outputs"]
        after = [
            "for actual, expected in zip(outputs, unoptimised):",
            "    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5, strict=True)",
        ]
    if not evidence.defined and finding.kind != "error":
        run = [
            "try:",
            *indented(run),
            "except Exception as error:  # no result is defined, so a clean error is fine",
        ]
        if ran_out_of_memory(evidence):
            run.append(
                '    assert "alloc" not in repr(error).lower() and not isinstance(error, MemoryError), error'
            )
        run += ['    print("refused:", error)', "    raise SystemExit(0)"]
    return [*before, *run, *after]
