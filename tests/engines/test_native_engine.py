import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.campaign.targets import operator_keys
from onnxfuzz.case.model import Case, Graph, Node, Port
from onnxfuzz.engines.adapter import NotInstalled
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import POISON, Died, Refused
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.graphs import fresh_graph
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.errors import CannotJudge
from onnxfuzz.native import build
from onnxfuzz.oracle.outcomes import judge
from support.examples import example, lstm_tensors

FAULTY = Path(__file__).parents[1] / "native" / "faulty.c"


def div(dtype, a, b):
    a, b = np.array(a, dtype), np.array(b, dtype)
    ports = (Port("a", a.dtype, a.shape), Port("b", b.dtype, b.shape))
    return Case(
        Graph((Node("Div", ("a", "b"), ("y",), {}),), ports, {}, (Port("y", a.dtype, None),), 14), (a, b)
    )


def line_of(comment):
    lines = FAULTY.read_text().splitlines()
    return f"faulty.c:{next(n for n, line in enumerate(lines, 1) if f'/* {comment} */' in line)}"


@pytest.fixture(scope="module")
def clean():
    with Engine("native", coverage=True) as engine:
        yield engine


@pytest.fixture(scope="module")
def faulty():
    with Engine(f"native:{FAULTY}") as engine:
        yield engine


@pytest.mark.parametrize("op", ["Div", "TfliteDiv", "LSTM"])
def test_the_clean_kernels_stay_inside_the_bounds(clean, op):
    source, verdicts = Source(7, operator_keys([op]), clean.support), Counter()
    with np.errstate(all="ignore"):
        for _ in range(300):
            try:
                case, expected = fresh_graph(source)
            except CannotJudge:
                continue
            verdict = judge(case, expected, clean.run(case))
            assert not verdict.is_finding, verdict.detail
            verdicts[verdict.kind] += 1
    assert verdicts["ok"] > 200
    assert clean.coverage.blocks > 20


def test_float16_is_rounded_correctly(clean):
    a = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for divisor in (1, 3, 0.3, -1000, 6e-8):
        with np.errstate(all="ignore"):
            expected = a / np.float16(divisor)
        np.testing.assert_array_equal(clean.run(div("float16", a, divisor)).outputs[0], expected)


@pytest.mark.parametrize(
    ("case", "status"),
    [
        (div("int32", [4, 4], [2, 0]), "ZERO_DIVISOR"),
        (div("uint8", [4], [0]), "ZERO_DIVISOR"),
        (div("int8", [-128], [-1]), "OVERFLOW"),
        (div("int64", [-(2**63)], [-1]), "OVERFLOW"),
    ],
)
def test_undefined_divisions_give_a_status(clean, case, status):
    outcome = clean.run(case)
    assert isinstance(outcome, Refused) and not outcome.unsupported
    assert outcome.message.endswith(status)


def test_shapes_that_do_not_fit_never_reach_the_kernel(clean):
    assert isinstance(clean.run(div("int32", [1, 2], [1, 2, 3])), Refused)


@pytest.mark.parametrize(
    ("case", "reason", "comment"),
    [
        (div("int32", [1], [0]), "integer-divide-by-zero", "division"),
        (div("uint32", [2], [1]), "unsigned-integer-overflow", "negation"),
        (div("int8", [1, 2, 3], [1]), "heap-buffer-overflow", "overrun"),
        (div("int8", [], []), "heap-buffer-overflow", "overrun"),
        (div("int16", [1], [1]), "memory-leak", "leak"),
        (div("uint16", [1], [1]), "heap-use-after-free", "use after free"),
    ],
)
def test_a_fault_comes_with_its_kind_and_line(faulty, case, reason, comment):
    outcome = faulty.run(case)
    assert isinstance(outcome, Died)
    assert (outcome.crash.reason, outcome.crash.source) == (reason, line_of(comment))


def test_a_cache_is_no_leak(faulty):
    assert [faulty.run(div("float32", [n], [2])).outputs[0][0] for n in (1, 3)] == [0.5, 1.5]


def test_unwritten_outputs_and_overwritten_inputs_show(faulty):
    outcome = faulty.run(div("uint8", [1], [1]))
    assert (outcome.outputs[0][0], outcome.clobbered) == (POISON, (1,))


def test_support_is_what_the_file_defines(faulty):
    assert set(faulty.support.ops) == {"Div"}
    assert faulty.support.allows("Div", "int8") and not faulty.support.allows("Div", "float64")
    assert faulty.run(div("float64", [1], [1])).unsupported
    assert faulty.run(div("float32", [[1]], [1])).unsupported


def reproduce(engine, case, folder):
    imports, body = engine.adapter.reproducer(case)
    feeds = {
        port.name: (feed.tolist(), feed.dtype.name)
        for port, feed in zip(case.graph.inputs, case.feeds, strict=True)
    }
    script = [
        "import sys; sys.modules['onnxfuzz'] = None",
        "import numpy as np",
        imports,
        f"model = {engine.adapter.lower(case.graph)!r}",
        f"feeds = {{name: np.array(*feed) for name, feed in {feeds!r}.items()}}",
        body,
        "print([output.tolist() for output in outputs])",
    ]
    return subprocess.run(
        [sys.executable, "-c", "\n".join(script)], capture_output=True, text=True, cwd=folder
    )


def test_reproducers_work_without_onnxfuzz(clean, faulty, tmp_path):
    assert reproduce(clean, div("int16", [[7], [-7]], [2, 1]), tmp_path).stdout == "[[[3, 7], [-3, -7]]]\n"
    failed = reproduce(faulty, div("uint32", [2], [1]), tmp_path)
    assert failed.returncode < 0 and re.search(rf"{line_of('negation')}:\d+: runtime error", failed.stderr)


@pytest.mark.parametrize(
    ("case", "said"),
    [(div("int8", [], []), "heap-buffer-overflow"), (div("int16", [1], [1]), "detected memory leaks")],
)
def test_a_reproducer_dies_of_what_only_a_sanitizer_sees(faulty, tmp_path, case, said):
    failed = reproduce(faulty, case, tmp_path)
    assert failed.returncode < 0 and said in failed.stderr


def test_a_reproducer_takes_constants_and_omitted_operands_and_passes_on_a_status(clean, tmp_path):
    tensors = {name: lstm_tensors(steps=1, batch=1, hidden=1)[name] for name in "XWR"}
    node = Node("LSTM", ("X", "W", "R"), ("", "Y_h"), {"hidden_size": 1})
    case = example([node], tensors, constants=["W"], runs=2).case
    assert reproduce(clean, case, tmp_path).stdout == f"{[clean.run(case).outputs[0].tolist()]}\n"
    assert "the kernel returned status 3" in reproduce(clean, div("int32", 1, 0), tmp_path).stderr


CXX = """\
#include <vector>
#include "onnxfuzz.h"
#include "extra.h"
ONNXFUZZ_DIV(onnxfuzz_div_float32, float) {
    static std::vector<float> kept(3);
    std::vector<float> copy(a, a + params->a.dims[0]);
    out[0] = *(copy.data() + INDEX) / b[0];
    return ONNXFUZZ_OK;
}
"""


def test_cxx_is_built_again_when_its_header_changes(tmp_path):
    source = tmp_path / "a folder" / "kernel.cc"
    source.parent.mkdir()
    source.write_bytes(b"\xef\xbb\xbf" + CXX.replace("\n", "\r\n").encode())
    source.with_name("extra.h").write_text("#define INDEX 1\n")
    before = build.fingerprint([source])
    with Engine(f"native:{source}") as engine:
        assert engine.run(div("float32", [1, 6], [2])).outputs[0][0] == 3
        assert engine.run(div("float32", [1], [2])).crash.source == "kernel.cc:7"
        assert reproduce(engine, div("float32", [1, 6], [2]), tmp_path).stdout.startswith("[[3.0,")
    assert build.build([source]).stat().st_mtime_ns == build.build([source]).stat().st_mtime_ns
    source.with_name("extra.h").write_text("#define INDEX 0\n")
    assert build.fingerprint([source]) != before


def test_clang_on_the_path_comes_first(tmp_path, monkeypatch):
    """zig holds the whole of clang, which needs the system's headers and linker when it is called as such."""
    if shutil.which("clang") is None:
        if shutil.which("gcc") is None:
            pytest.skip("there are no system headers and linker")
        zig = Path(pytest.importorskip("ziglang").__file__).parent
        (tmp_path / "clang").write_text(
            f'#!/bin/sh\nexec "{zig}/zig" clang -isystem "{zig}/lib/include" "$@"\n'
        )
        (tmp_path / "clang").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path / "cache"))
    with Engine(f"native:{FAULTY}") as engine:
        assert engine.run(div("int8", [1], [1])).crash.source == line_of("overrun")
        assert "heap-buffer-overflow" in reproduce(engine, div("int8", [1], [1]), tmp_path).stderr


def test_without_a_compiler_the_install_command_is_given(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(NotInstalled, match=r"pip install .*ziglang"):
        Engine("native")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "broken.c",
            "int f(void) { return nothing; }\n",
            r"broken\.c:1:22: error: use of undeclared identifier",
        ),
        ("idle.c", "int f(void) { return 0; }\n", "defines none of the functions"),
        ("kernel.txt", "", "not a C or C"),
        ("absent.c", None, "cannot read"),
    ],
)
def test_a_file_that_cannot_be_used_is_bad_input(tmp_path, name, text, message):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=message):
        Engine(f"native:{tmp_path / name}")
