import pytest
from markdown_it import MarkdownIt

from findings import HOSTILE, division, finding
from onnxfuzz.native.crash import Crash
from onnxfuzz.report.markdown import bug_report
from onnxfuzz.report.markup import inline
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.finding import Worst

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def report(case=None, script="pass", **fields):
    case = case or division()
    return bug_report(Evidence(finding(**fields), case, case, None, None, True, case), script)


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
        ("tract", ["What happens", "What should happen", "Steps to reproduce", "Environment"]),
    ],
)
def test_each_template_holds_the_evidence(engine, headings):
    worst, matters = Worst(0, (1,), "7", "3.5", "4.5", 1), {"optimiser off": "passes"}
    text = report(engine=engine, version="9.8.7", worst=worst, rule="It truncates.", matters=matters)
    assert all(f"### {heading}\n" in text for heading in headings)
    for fact in ("index [1] is 7", "from 3.5 to 4.5", "It truncates.", "| optimiser off | passes |", "9.8.7"):
        assert fact in text


@pytest.mark.parametrize("memory_error", [True, False])
def test_only_a_memory_error_advises_private_disclosure(memory_error):
    assert ("privately" in report(crash=Crash("SIGSEGV", "run", memory_error=memory_error))) == memory_error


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
