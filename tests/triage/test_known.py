import pytest

from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.triage.known import Accepted, mark, read_decisions, read_known, set_baseline

A, B, C = "a" * 12, "123456789012", "c" * 12
TEXT = f"""\
# Ask Infra before editing.
format = 1

[findings.{A}]  # seen on every release
state = "known"  # for now
title = "Div: mine"
also = [
  "{C}",
]

[findings.{B}]
state = "wontfix"
note = "the state of {A} is another matter"
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "known.toml").write_text(TEXT)
    return tmp_path / "known.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_reads_and_marks_however_it_was_saved(path, encoding, ending):
    clean = read_known(path)
    path.write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert read_known(path) == clean
    mark(path, B, "fixed")
    assert {name: entry.state for name, entry in read_known(path).items()} == {
        A: "known",
        C: "known",
        B: "fixed",
    }
    assert (b"\r\n" in path.read_bytes()) == (ending == "\r\n")


def test_marking_keeps_what_a_person_wrote(path):
    mark(path, A, "fixed", title="Div: theirs", issue="https://example.com/1", note=None)
    mark(path, "d" * 12, "known", note='a "quote"\nand \\ a line')
    for comment in ("# Ask Infra before editing.", "# seen on every release", "# for now"):
        assert comment in path.read_text()
    known = read_known(path)
    assert (known[A].state, known[A].title, known[A].issue) == ("fixed", "Div: mine", "https://example.com/1")
    assert known["d" * 12].note == 'a "quote"\nand \\ a line'


def test_a_variant_shares_its_entry(path):
    mark(path, C, "wontfix")
    assert read_known(path)[A].state == "wontfix"


@pytest.mark.parametrize("start", [None, "", "# only a comment", "format = 1\n[findings]\n"])
def test_marks_into_a_file_without_entries(tmp_path, start):
    path = tmp_path / "known.toml"
    if start is not None:
        path.write_text(start)
    mark(path, A, "known")
    mark(path, B, "fixed")
    assert [entry.state for entry in read_known(path).values()] == ["known", "fixed"]


@pytest.mark.parametrize(
    ("right", "wrong", "line", "says"),
    [
        ('"wontfix"', "wontfix", 12, "Invalid value"),
        ('"wontfix"', '"wont-fix"', 12, "unknown state 'wont-fix'"),
        ("note =", "notes =", 13, "unknown key 'notes'"),
        ('state = "wontfix"', "", 11, "has no state"),
        (f"[findings.{B}]", f"[finding.{B}]", 11, "unexpected 'finding'"),
        (f"[findings.{B}]", "[findings.1234]", 11, "not a whole id"),
        (f"[findings.{B}]", f"[findings.{A}]", 11, "twice"),
        (f'"{C}"', '"ccc"', 8, "not a whole id"),
        (f'"{C}"', f'"{B}"', 11, "already listed"),
        ('"Div: mine"', "7", 6, "must be text"),
    ],
)
def test_a_typo_gets_its_line(path, right, wrong, line, says):
    path.write_text(typed := TEXT.replace(right, wrong))
    with pytest.raises(BadInput, match=f"known.toml, line {line}: .*{says}"):
        mark(path, A, "fixed")
    assert path.read_text() == typed


def test_a_newer_file_is_left_alone(path):
    path.write_text(newer := TEXT.replace("format = 1", "format = 4\nshiny = true"))
    with pytest.raises(NewerFormat):
        mark(path, A, "fixed")
    assert path.read_text() == newer


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 3)])
def test_an_older_format_opens_whole_and_takes_a_baseline(path, before, after):
    path.write_text(text := TEXT.replace("format = 1", f"format = {before}\ncatalogue = true"))
    old = read_decisions(path)
    assert (set(old.entries), old.baselines, old.catalogue, old.format) == ({A, B, C}, {}, True, before)
    for release in ("1.0", "2.0"):
        set_baseline(path, "onnxruntime", accepted := Accepted(f"onnxruntime=={release}", "ab"))
        assert read_decisions(path) == old._replace(baselines={"onnxruntime": accepted}, format=after)
    assert path.read_text().startswith(text.replace("format = 2", "format = 3"))


@pytest.mark.parametrize("line", ['engine = "tvm"', 'engin = "tvm==1"', "engine = 1", ""])
def test_a_baseline_that_cannot_work_is_refused_with_its_line(path, line):
    path.write_text(f"format = 3\n\n[baselines.tvm]\n{line}\n")
    with pytest.raises(BadInput, match=r"line 3: .*baseline"):
        read_decisions(path)
