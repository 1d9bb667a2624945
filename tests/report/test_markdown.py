from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.native.crash import Crash
from onnxfuzz.oracle.verdict import Worst
from onnxfuzz.report.markdown import bug_report
from onnxfuzz.report.markup import inline
from onnxfuzz.report.numbers import allowed
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.cause import Cause, Claim, FlawSite
from onnxfuzz.triage.evidence import Evidence
from support.findings import HOSTILE, division, finding

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def report(case=None, script="pass", record=None, values=(None, None), **fields):
    case = case or division()
    return bug_report(Evidence(finding(**fields), case, case, *values, True), script, record)


def structure(text):
    return [token.type for token in MARKDOWN.parse(text)]


@pytest.mark.parametrize(
    ("engine", "headings"),
    [
        (
            "onnxruntime",
            ["Describe the issue", "To reproduce", "ONNX Runtime Version or Commit ID", "Architecture"],
        ),
        ("onnxruntime:CUDA", ["Describe the issue", "Execution Provider\n\nCUDA"]),
        ("tvm", ["Expected behavior", "Actual behavior", "Environment", "Steps to reproduce", "Triage"]),
        ("tract", ["What happens", "Steps to reproduce", "Environment"]),
    ],
)
def test_each_template_holds_the_evidence(engine, headings):
    worst, matters = Worst(0, (1,), "7", "3.5", "4.5", 1), {"optimiser off": "passes"}
    text = report(engine=engine, version="9.8.7", worst=worst, rule="It truncates.", matters=matters)
    assert all(f"### {heading}\n" in text for heading in headings)
    for fact in ("y[1] is 7", "between 3.5 and 4.5", "It truncates.", "Turn graph optimisation off", "9.8.7"):
        assert fact in text


@pytest.mark.parametrize(
    ("fields", "private"),
    [
        ({"crash": Crash("SIGSEGV", "run", memory_error=True)}, True),
        ({"symptom": "unwritten output"}, True),
        ({"stray_access": True}, True),
        ({"crash": Crash("SIGSEGV", "run")}, False),
        ({}, False),
    ],
)
def test_every_memory_error_and_nothing_else_advises_private_disclosure(fields, private):
    assert ("privately" in report(**fields)) == private


def test_a_published_bug_is_told_in_its_records_words():
    record = Record("a", "Div rounds up", "It adds 1 first.", finding(), "1.2 to 1.5", "https://a.example/7")
    values = (Bounds.exactly(np.array([2, 4], np.int32)),), (np.array([2, 5], np.int32),)
    text = report(record=record, values=values)
    assert text.startswith("# Div rounds up\n\n### Describe the issue\n\nIt adds 1 first. ")
    places = [
        text.index(part) for part in ("| 5 | 4 | wrong |", "```python", "1.2 to 1.5", "<https://a.example/7>")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("site", "claims", "fields", "title", "workaround"),
    [
        (
            FlawSite(("FuseReluClip",), ("Clip", "Relu")),
            (
                Claim("optimiser", "", "disable the optimiser FuseReluClip"),
                Claim(
                    "computed",
                    "input max of the Clip is computed by another node",
                    "make input max of the Clip a graph input",
                    general=True,
                ),
            ),
            {},
            "FuseReluClip makes a graph that returns a wrong value when input max of the Clip is computed by "
            "another node",
            "Disable the optimiser FuseReluClip, or make input max of the Clip a graph input.",
        ),
        (
            FlawSite((), ("Div",)),
            (Claim("fed", "input B of the Div is not a constant", "make input B of the Div a constant"),),
            {"kind": "div-signal", "crash": Crash("SIGFPE", "run")},
            "Div kills the process with SIGFPE in a case where its input B is not a constant",
            "Make input B of the Div a constant.",
        ),
    ],
)
def test_any_other_is_worded_from_its_claims(site, claims, fields, title, workaround):
    text = report(causes=(Cause(site, ""),), claims=claims, **fields)
    assert ("Fails only when" in text) == claims[-1].general
    assert text.startswith(f"# {title}\n") and f"**Workaround:** {workaround}" in text


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [
        ("-0", "0", "0"),
        ("2.9999996", "3.0000005", "3 ± 6e-07"),
        ("-1.1e-38", "1.1e-38", "0 ± 2e-38"),
        ("126", "127", "between 126 and 127"),
        ("1.5", "inf", "between 1.5 and inf"),
        ("nan", "nan", "nan"),
    ],
)
def test_a_range_is_said_as_a_number_where_it_is_one(low, high, said):
    assert allowed(low, high) == said


def test_no_folder_of_the_machine_is_named():
    said = f'File "/home/ann/venv/lib/mine.py", node /layer.0/MatMul, in {Path.cwd()}/models'
    crash = Crash("SIGABRT", "run", module="/opt/ann/libx.so.1", stderr=said, backtrace=(said,))
    others = {
        "engines": {"tvm@/home/ann/bin/python3": "ok"},
        "releases": {"tvm@/home/ann/bin/python3": "0.9"},
    }
    for text in (report(kind="crash", crash=crash, **others), report(kind="error", detail=said, **others)):
        assert "ann" not in text and str(Path.cwd()) not in text
        assert 'File "mine.py", node /layer.0/MatMul, in ./models' in text and "0.9 is right" in text


def test_hostile_text_changes_no_structure():
    def saying(words):
        crash = Crash("SIGABRT", "run", reason=words, stderr=words, backtrace=(words,))
        fields = dict.fromkeys(("title", "detail", "rule", "node", "version"), words)
        case = division(names=(words, "b", "y"))
        return report(case, f"# {words}", crash=crash, matters={words: words}, needs=(words,), **fields)

    text = saying(HOSTILE)
    assert structure(text) == structure(saying("two\nlines"))
    assert "<img" not in MARKDOWN.render(text) and "<a " not in MARKDOWN.render(text) and "\x1b" not in text


@pytest.mark.parametrize(
    "text",
    [
        "*a* _b_ ~~c~~",
        "[a](b)",
        "![a](b)",
        "[a]: b",
        "# a",
        "- a",
        "1. a",
        "> a",
        "a < b &lt;",
        "`a``",
        "Y_h \\",
    ],
)
def test_inline_text_renders_as_itself(text):
    _, content, _ = MARKDOWN.parse(inline(text))
    assert {child.type for child in content.children} <= {"text", "code_inline"}
    assert "".join(child.content for child in content.children) == text


def test_a_word_in_backticks_stays_code():
    assert MARKDOWN.renderInline(inline("so `a_b` limits *c*")) == "so <code>a_b</code> limits *c*"
