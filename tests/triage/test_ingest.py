import stat
import zipfile

import pytest

from onnxfuzz.case import codec
from onnxfuzz.triage import ingest
from onnxfuzz.triage.store import Store
from support.findings import add, division, finding

CASE = codec.encode(division())


def read(*paths):
    problems = []
    labels = [loaded.label for loaded in ingest.each_case(paths, problems.append)]
    return labels, [str(problem) for problem in problems]


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return path


def test_a_reports_folder_gives_one_case_per_finding(tmp_path):
    store = Store(tmp_path)
    paths = sorted(str(add(store, finding(name)).path) for name in "ab")
    labels, problems = read(tmp_path)
    assert (sorted(labels), problems) == (paths, [])


def test_bad_members_are_named_and_the_rest_go_on(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    link = zipfile.ZipInfo("link.onnx")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    escapes = ["../out.onnx", "..\\out.onnx", f"{tmp_path}/out.onnx"]
    members = [
        *((name, CASE) for name in escapes),
        (link, "../x"),
        ("a/cut.onnx", CASE[:20]),
        ("b\\crash-1", CASE),
    ]
    archive = zipped(tmp_path / "night.zip", members)
    labels, problems = read(archive)
    assert labels == [f"{archive}/b/crash-1"]
    assert [problem.count("leaves the archive") for problem in problems] == [1, 1, 1, 0, 0]
    assert problems[4].startswith(f"{archive}/a/cut.onnx: not an ONNX model")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["night.zip", "scratch"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_UNPACKED", 10_000), ("MAX_MEMBERS", 1)])
def test_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(ingest, limit, value)
    labels, (problem,) = read(zipped(tmp_path / "a.zip", [("crash-1", CASE), ("zeros", bytes(10_000))]))
    assert labels == []
    assert "a.zip" in problem and "past the limit" in problem


def test_a_cut_archive(tmp_path):
    archive = zipped(tmp_path / "a.zip", [("crash-1", CASE)])
    archive.write_bytes(archive.read_bytes()[:60])
    assert "a.zip: a damaged archive" in read(archive)[1][0]
