"""`repro.py`: a short script that needs only NumPy, ONNX and the runtime, and fails as the bug does."""

import base64
import re
import sys
import textwrap
import zlib
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from onnxfuzz.case.model import Case
from onnxfuzz.case.text import shortened
from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.report import values
from onnxfuzz.report.source import TooLarge, array_source, dtype_source, listing, model_source, text
from onnxfuzz.triage.evidence import Evidence

FLAKY_TRIES = 50
_MEMORY_GIB = 2
_MAX_INLINE_MODEL = 1200
_MAX_INLINE_SOURCE = 6000
_GUARDED_FEEDS = """\
def at_page_end(x):  # a copy whose next byte cannot be touched, so that an overrun faults
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0)
    placed = np.ndarray(x.shape, x.dtype, memory, size - x.nbytes)
    placed[...] = x
    return placed

feeds = {name: x if x.dtype == object else at_page_end(x) for name, x in feeds.items()}
"""


def scripts(evidence: Evidence, adapter: Adapter, timeout: float) -> Iterator[str]:
    """The plainest script first, then ones that come closer to how the case was run when it failed."""
    from_files = _script(evidence, adapter, timeout, inline=False)
    plain = _script(evidence, adapter, timeout, inline=True)
    inline = len(plain) - len(from_files) <= _MAX_INLINE_SOURCE
    yield plain if inline else from_files
    if evidence.finding.crash is not None and evidence.finding.crash.memory_error:
        yield _script(evidence, adapter, timeout, inline=inline, guard=True)
    if evidence.finding.kind != "hang":
        yield _script(evidence, adapter, timeout, inline=inline, poison=True)
    if inline:
        yield from_files


def needs_files(script: str) -> bool:
    return "\nhere = " in script


def _script(
    evidence: Evidence,
    adapter: Adapter,
    timeout: float,
    *,
    inline: bool,
    poison: bool = False,
    guard: bool = False,
) -> str:
    finding, case = evidence.finding, evidence.case
    imports, run = adapter.reproducer(case)
    model = _model(case, adapter, inline) if re.search(r"\bmodel\b", run) else []
    setup = [*model, *_feeds(case, inline), ""]
    if guard:
        setup += _GUARDED_FEEDS.split("\n")
    if poison:
        setup.append(
            "ctypes.CDLL(None).mallopt(-6, 0x5A)  # M_PERTURB: makes glibc show uninitialised memory"
        )
    if finding.kind == "hang":
        setup.append(
            f"faulthandler.dump_traceback_later({timeout:.0f}, exit=True)  # fail instead of hanging"
        )
    if _ran_out_of_memory(evidence):
        setup.append(f"resource.setrlimit(resource.RLIMIT_DATA, ({_MEMORY_GIB} << 30, {_MEMORY_GIB} << 30))")
    trial = _trial(evidence, adapter, inline)
    if finding.flaky:
        trial = [f"for _ in range({FLAKY_TRIES}):  # it does not fail every time", *_indented(trial)]
    body = [*setup, *trial, 'print("passed")']
    code = re.sub(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""", "", "\n".join(body))
    if re.search(r"\bhere /", code):
        body.insert(0, "here = pathlib.Path(__file__).parent")
        code += " pathlib."

    def used(*names: str) -> list[str]:
        return [name for name in names if re.search(rf"(?<![\w.]){name}[.(]", code)]

    standard = {"os", *used("base64", "ctypes", "faulthandler", "mmap", "pathlib", "resource", "zlib")}
    own = []
    for line in filter(None, imports.split("\n")):
        names = line.removeprefix("import ").split(", ")
        if all(re.fullmatch(r"[\w.]+", n) and n.partition(".")[0] in sys.stdlib_module_names for n in names):
            standard.update(names)
        else:
            own.append(line)
    from_onnx = used("TensorProto", "helper", "load_tensor", "numpy_helper")
    head = [
        '"""Fails while the bug is there, and exits 0 once it is fixed."""',
        _comment(f"{finding.title} ({finding.engine} {finding.version})".replace(" )", ")")),
        *(["# Run it with AddressSanitizer's runtime in LD_PRELOAD."] if finding.asan else []),
        f"import {', '.join(sorted(standard))}",
        'os.environ["ORT_DISABLE_TELEMETRY"] = "1"',
        *(f"import {name}" for name in used("ml_dtypes")),
        "import numpy as np",
        *([f"from onnx import {', '.join(from_onnx)}"] if from_onnx else []),
    ]
    head += [line for line in own if line not in head]
    return "\n".join([*head, "", *body, ""])


def _comment(words: str) -> str:
    return "# " + shortened(ascii(words)[1:-1], 200)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def _ran_out_of_memory(evidence: Evidence) -> bool:
    return evidence.finding.crash is not None and evidence.finding.crash.signal == "memory"


def _model(case: Case, adapter: Adapter, inline: bool) -> list[str]:
    if inline and adapter.model_file == "model.onnx":
        try:
            return model_source(case.graph)
        except TooLarge:
            pass
    elif inline and len(packed := zlib.compress(adapter.lower(case.graph), 9)) <= _MAX_INLINE_MODEL:
        rows = (f'    "{row}"' for row in textwrap.wrap(base64.b64encode(packed).decode(), 112))
        return [f"model = zlib.decompress(base64.b64decode(  # {adapter.model_file}", *rows, "))"]
    return [f"model = (here / {text(adapter.model_file)}).read_bytes()"]


def _feeds(case: Case, inline: bool) -> list[str]:
    items = []
    for index, (port, feed) in enumerate(zip(case.graph.inputs, case.feeds, strict=True)):
        source = f'numpy_helper.to_array(load_tensor(here / "test_data_set_0/input_{index}.pb")).copy()'
        with suppress(TooLarge):
            source = array_source(feed) if inline else source
        items.append(f"{text(port.name)}: {source}")
    return listing("feeds = {", items, "}")


def _run(case: Case, adapter: Adapter) -> list[str]:
    return textwrap.dedent(adapter.reproducer(case)[1]).strip("\n").split("\n")


def _trial(evidence: Evidence, adapter: Adapter, inline: bool) -> list[str]:
    """Run the case once and check what came of it."""
    finding, case = evidence.finding, evidence.case
    before, run, checks = [], _run(case, adapter), []
    if finding.kind == "mismatch" and "input" in finding.symptom:
        before = ["before = {name: feed.tobytes() for name, feed in feeds.items()}"]
        checks = [
            "for name, feed in feeds.items():",
            '    assert feed.tobytes() == before[name], f"the input {name!r} was overwritten with {feed}"',
        ]
    elif evidence.expected is not None and (finding.kind == "mismatch" or evidence.defined):
        if evidence.actual is not None and len(evidence.actual) != len(evidence.expected):
            checks.append(f'assert len(outputs) == {len(evidence.expected)}, f"got {{len(outputs)}} outputs"')
        for index in _outputs_to_check(evidence):
            checks += _check(index, evidence.expected[index], inline)
    elif finding.kind == "mismatch":
        plain = case._replace(options=case.options._replace(optimise=False))
        before = [*_run(plain, adapter), "unoptimised = outputs"]
        checks = [
            "for actual, expected in zip(outputs, unoptimised):",
            "    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5, strict=True)",
        ]
    if not evidence.defined and finding.kind != "error":
        run = [
            "try:",
            *_indented(run),
            "except Exception as error:  # no result is defined, so a clean error is fine",
        ]
        if _ran_out_of_memory(evidence):
            run.append(
                '    assert "alloc" not in repr(error).lower() and not isinstance(error, MemoryError), error'
            )
        run += ['    print("refused:", error)', "    raise SystemExit(0)"]
    return [*before, *run, *checks]


def _outputs_to_check(evidence: Evidence) -> list[int]:
    """The first wrong one, so that the script stays short; of a crash, the first of all."""
    expected = evidence.expected or ()
    wrong = [
        index
        for index, (bounds, actual) in enumerate(zip(expected, evidence.actual or (), strict=False))
        if (actual.shape, actual.dtype) != (bounds.shape, bounds.dtype) or not bounds.contains(actual).all()
    ]
    everything = list(range(len(expected)))
    return wrong[:1] or (everything if evidence.finding.kind == "mismatch" else everything[:1])


def _check(index: int, bounds: Bounds, inline: bool) -> list[str]:
    low, high = values.narrowed(bounds)
    dtype = dtype_source(bounds.dtype)
    sources = [f'np.load(here / "{values.NAME}")["{end}_{index}"].astype({dtype})' for end in ("low", "high")]
    with suppress(TooLarge):
        sources = [array_source(low), array_source(high)] if inline else sources
    if bounds.dtype.isbuiltin == 1 and np.array_equal(low, high, equal_nan=bounds.is_float):
        return [
            f"expected = {sources[0]}",
            f"np.testing.assert_array_equal(outputs[{index}], expected, strict=True)",
        ]
    inside = "(low <= y) & (y <= high)"
    if bounds.is_float and np.isnan(bounds.lo).any():
        inside += " | np.isnan(y) & np.isnan(low)"
    if bounds.is_float and bounds.undefined.any():
        inside += " | (low == -np.inf) & (high == np.inf)"
    return [
        f"y = np.asarray(outputs[{index}])  # low and high allow for rounding",
        f"low = {sources[0]}",
        f"high = {sources[1]}",
        'assert (y.dtype, y.shape) == (low.dtype, low.shape), f"got {y.dtype} {y.shape}"',
        f'assert np.all({inside}), f"got {{y}}, expected from {{low}} to {{high}}"',
    ]
