import json
import shutil
import tarfile
from pathlib import Path

import pytest

from onnxfuzz.triage.known import read_known
from onnxfuzz.triage.store import Store
from support.ci_runner import ORDINARY, OVERRUN, PRIVATE, SECRET, planted_night, readable
from support.findings import cli

needs_gpg = pytest.mark.skipif(not shutil.which("gpg"), reason="needs gpg")
ELSEWHERE = ("--corpus", "next/corpus", "--reports", "next/reports")


@pytest.fixture(autouse=True)
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ONNXFUZZ_PASSPHRASE", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
    planted_night()


def test_it_says_which_memory_errors_are_lost():
    assert OVERRUN.id in cli("pack", "out").stderr and SECRET not in readable(Path("out"))


@needs_gpg
@pytest.mark.parametrize("passphrase", ["", "another"])
def test_with_another_passphrase_the_clear_part_is_restored(monkeypatch, passphrase):
    monkeypatch.setenv("ONNXFUZZ_PASSPHRASE", "first")
    cli("pack", "out")
    monkeypatch.setenv("ONNXFUZZ_PASSPHRASE", passphrase)
    result = cli("unpack", "out", *ELSEWHERE)
    assert result.exit_code == 0 and "does not open" in result.stderr
    assert Store(Path("next/reports")).ids() == {ORDINARY.id}


def test_a_pack_that_cannot_be_encrypted_is_not_written(monkeypatch):
    monkeypatch.setenv("ONNXFUZZ_PASSPHRASE", "first")
    monkeypatch.setenv("PATH", "")
    result = cli("pack", "temp/out")
    assert result.exit_code == 2 and "gpg" in result.stderr and not any(Path("temp").iterdir())


def test_no_link_leads_to_the_private_folder():
    Path("reports/pending/link").symlink_to("../private")
    cli("pack", "out", "--disclose")
    assert SECRET in readable(Path("out")) and PRIVATE not in readable(Path("out"))


def test_files_that_exist_stay():
    cli("mark", ORDINARY.id, "known")
    cli("pack", "out", "--disclose")
    before = readable(Path("out"))
    assert cli("pack", "out").exit_code == 2 and readable(Path("out")) == before
    mine = Path("next/reports/unconfirmed/a.onnx")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    cli("unpack", "out", *ELSEWHERE)
    assert mine.read_text() == "mine" and not Path("next/reports/known.toml").exists()
    assert Store(Path("next/reports")).ids() == {ORDINARY.id, OVERRUN.id}


def test_only_state_is_unpacked():
    cli("pack", "out", "--disclose")
    with tarfile.open("out/state.tgz", "w:gz") as archive:
        for name in ("reports/runs/../../a", "reports/known.toml", "corpus/seeds/a", "reports/runs/a"):
            archive.add("crash-a", name)
    cli("unpack", "out", *ELSEWHERE)
    assert [str(path) for path in Path("next").rglob("*") if path.is_file()] == ["next/reports/runs/a"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [("state.tgz", "a", "damaged"), ("pack.json", json.dumps({"format": 2}), "newer")],
)
def test_a_pack_that_cannot_be_read_is_refused(name, text, said):
    cli("pack", "out", "--disclose")
    Path("out", name).write_text(text)
    result = cli("unpack", "out", *ELSEWHERE)
    assert result.exit_code == 2 and said in result.stderr


def test_mark_writes_only_the_id_of_a_memory_error():
    assert cli("mark", "--all-new", "known").exit_code == 0
    known = read_known(Path("reports/known.toml"))
    assert (known[OVERRUN.id].title, known[OVERRUN.id].engine, known[OVERRUN.id].state) == ("", "", "known")
    assert known[ORDINARY.id].title and SECRET not in Path("reports/known.toml").read_text()
