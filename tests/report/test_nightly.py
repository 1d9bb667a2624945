import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from onnxfuzz.native.crash import Crash
from onnxfuzz.report.junit import junit
from onnxfuzz.report.nightly import Night, ReplayResult, exit_code, summary
from onnxfuzz.report.sarif import sarif
from onnxfuzz.report.terminal import findings_table
from onnxfuzz.triage.stored import Stored
from support.findings import HOSTILE, finding

FINDINGS = [
    Stored(finding("a", title=HOSTILE, detail=HOSTILE + "\0"), "new", Path("reports/a b")),
    Stored(finding("b", kind="error"), "regressed", Path("reports/b")),
    Stored(finding("c"), "known", Path("reports/c")),
    Stored(finding("d"), "fixed", Path("reports/d")),
]
NIGHT = Night(
    "2026-01-02T03:04:05+00:00",
    engines={"onnxruntime": "2.0"},
    cases=10,
    blocks={"onnxruntime": 1500},
    before={finding("d").id: "known"},
    regressions=[
        ReplayResult("fine", "onnxruntime", "ok"),
        ReplayResult("bad", "onnxruntime", "crash", causes=(finding("c").id,)),
    ],
)


@pytest.mark.parametrize(("fail_on", "failures"), [("low", 2), ("high", 1), ("critical", 0), ("never", 0)])
def test_junit_fails_when_the_night_does(fail_on, failures):
    root = ElementTree.fromstring(junit(NIGHT, FINDINGS, fail_on))
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("7", str(failures), "0")
    assert len(root.findall(".//failure")) == failures
    assert exit_code(NIGHT, FINDINGS, fail_on) == int(failures > 0)


def test_sarif_has_the_open_findings_under_their_ids():
    document = json.loads(sarif(NIGHT, FINDINGS))
    (run,) = document["runs"]
    results = run["results"]
    assert document["version"] == "2.1.0"
    assert [r["partialFingerprints"]["onnxfuzzFinding/v1"] for r in results] == [
        s.finding.id for s in FINDINGS[:3]
    ]
    assert [(r["level"], "suppressions" in r) for r in results] == [
        ("error", False),
        ("warning", False),
        ("error", True),
    ]
    assert {r["ruleId"] for r in results} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert all(
        rule["fullDescription"]["text"] and rule["help"]["text"] for rule in run["tool"]["driver"]["rules"]
    )
    assert "\\[a\\](b) | {{x}}" in results[0]["message"]["text"]


def test_sarif_points_only_at_tracked_files(tmp_path, monkeypatch):
    def places():
        sources = ("div.c:7", "elsewhere.c:9")
        crashes = [Stored(finding(s, crash=Crash("SIGFPE", "run", source=s)), "new", Path()) for s in sources]
        results = json.loads(sarif(NIGHT, crashes, Path("my reports/known.toml")))["runs"][0]["results"]
        found = [result["locations"][0]["physicalLocation"] for result in results]
        return [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in found]

    for name in ("README", "src/div.c", "fuzz/my reports/known.toml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    subprocess.run("git init -q && git add README src", shell=True, cwd=tmp_path, check=True)
    monkeypatch.chdir(tmp_path / "fuzz")
    assert places() == [("src/div.c", 7), ("README", 1)]
    subprocess.run(["git", "add", "."], check=True)
    assert places() == [("src/div.c", 7), ("fuzz/my%20reports/known.toml", 1)]


@pytest.mark.parametrize("disclose", [False, True])
def test_public_output_describes_a_memory_error_only_when_asked(disclose):
    found = finding(title="Secret overrun", detail="secret place", symptom="unwritten output")
    findings = [Stored(found, "new", Path("reports/a"))]
    for text in (
        summary(NIGHT, findings, [], "low", disclose),
        junit(NIGHT, findings, "low", disclose),
        sarif(NIGHT, findings, disclose=disclose),
        findings_table(findings, disclose),
    ):
        assert found.id in text and ("secret" in text.lower()) == disclose


def test_an_error_keeps_its_lines_in_the_summary():
    text = summary(Night("", errors=["it cannot start\nTraceback:\n  <here>"]), [], [], "low")
    assert "> **Error:** it cannot start\n\n```text\nTraceback:\n  <here>\n```" in text


def test_the_summary_compares_with_the_last_night_on_the_same_engine():
    earlier = [
        Night("2026-01-01T03:00", engines={"onnxruntime": "1.0"}, cases=4, blocks={"onnxruntime": 1400}),
        Night("2026-01-01T04:00", engines={"tvm": "1.0"}, cases=9),
    ]
    text = summary(NIGHT, FINDINGS, earlier, "low")
    assert "The night failed: 1 regressed, 1 new, 1 fixed, 1 known" in text
    assert "| onnxruntime version | 2.0 | 1.0 | changed |" in text
    assert "| onnxruntime coverage, in blocks | 1,500 | 1,400 | +100 |" in text
