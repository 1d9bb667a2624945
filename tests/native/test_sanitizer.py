"""Sanitizer reports, from logs that `faulty.c` left: in a worker, and symbolised in a reproducer."""

import json
import re
from pathlib import Path

import pytest

from onnxfuzz.native.sanitizer import LINES_SUFFIX, read_report

LOGS = Path(__file__).with_name("sanitizer_logs")


def log(name):
    return (LOGS / f"{name}.log").read_text()


@pytest.mark.parametrize(
    ("name", "reason", "source", "division", "memory_error"),
    [
        ("zero-divisor", "integer-divide-by-zero", "faulty.c:8", "zero-divisor", False),
        ("division-overflow", "signed-integer-overflow", "faulty.c:8", "overflow", False),
        ("negation", "unsigned-integer-overflow", "faulty.c:13", "", False),
        ("negation-symbolised", "unsigned-integer-overflow", "faulty.c:13", "", False),
        ("overrun-symbolised", "heap-buffer-overflow", "faulty.c:18", "", True),
        ("leak-symbolised", "memory-leak", "faulty.c:23", "", False),
        ("overrun", "heap-buffer-overflow", "", "", True),
        ("use-after-free", "heap-use-after-free", "", "", True),
        ("wild-read", "SEGV", "", "", True),
        ("leak", "memory-leak", "", "", False),
    ],
)
def test_kind_and_place(name, reason, source, division, memory_error):
    for text in (log(name), "the kernel's own chatter\n" + log(name).replace("\n", "\r\n")):
        crash = read_report(text, "run")
        assert (crash.reason, crash.source, crash.division) == (reason, source, division)
        assert (crash.memory_error, crash.phase) == (memory_error, "run")


def test_a_library_without_lines_is_named_with_its_offset():
    offset = int(re.search(r"#0 .*kernels\.so\+(0x\w+)", log("overrun"))[1], 16)
    crash = read_report(log("overrun"), "load")
    assert (crash.module, crash.offset) == ("kernels.so", offset)


def test_offsets_become_lines_by_the_table_beside_the_library(tmp_path):
    offset = read_report(log("use-after-free"), "run").offset
    rows = [[offset - 9, "divide", "mine.c:6"], [offset, "divide", "mine.c:7"], [offset + 1, "", ""]]
    (tmp_path / f"kernels.so{LINES_SUFFIX}").write_text(json.dumps(rows))
    crash = read_report(log("use-after-free").replace("/build/", f"{tmp_path}/"), "run")
    assert (crash.source, crash.backtrace) == ("mine.c:7", ("divide mine.c:7",))
    assert "#0 divide mine.c:7" in crash.stderr


def test_a_frame_in_the_standard_library_is_not_the_place():
    text = log("overrun-symbolised").replace(
        "    #0 ",
        "    #0 0x1 in std::copy(int*, int*) /usr/include/c++/12/bits/stl_algobase.h:431:6\n    #1 ",
        1,
    )
    assert read_report(text, "run").source == "faulty.c:18"


def test_a_check_that_is_not_named_is_told_by_its_message_without_numbers():
    text = log("negation").replace("unsigned-integer-overflow", "undefined-behavior")
    assert read_report(text, "run").reason.startswith(
        "negation of N cannot be represented in type 'uint32_t'"
    )


@pytest.mark.parametrize("text", ["", "Segmentation fault\n", "RuntimeError: ERROR: no such node\n"])
def test_other_output_is_no_report(text):
    assert read_report(text, "run") is None
