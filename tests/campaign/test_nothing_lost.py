import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from onnxfuzz.case import codec
from onnxfuzz.triage.store import Store
from support.findings import division, seed_a_zero_divisor
from support.paths import SUPPORT

ROOT = Path(__file__).parents[2]
OPTIONS = ["div", "--engine", "backend:div_backend", "--dtype", "int32"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "path").mkdir()
    shutil.copy(SUPPORT / "div_backend.py", tmp_path / "path")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"), prepend=os.pathsep)
    monkeypatch.setenv("DIV_BUGS", "zero")
    seed_a_zero_divisor(tmp_path / "corpus")


def start(seed, runs=300):
    command = [
        sys.executable,
        "-m",
        "onnxfuzz",
        "run",
        *OPTIONS,
        "--runs",
        str(runs),
        "--seed",
        str(seed),
        "--json",
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def ids_found(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 1, errors
    return [finding["id"] for finding in json.loads(output)["findings"]]


def whole():
    store = Store(Path("reports"))
    ids = [stored.finding.id for stored in store.all() if stored.case() and stored.original()]
    assert not store.problems
    return ids


def test_kills_lose_nothing_and_leave_no_process():
    command = [sys.executable, ROOT / "benchmarks/kills.py", "--kills", "2", *OPTIONS]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "0 lost, 0 damaged, 0 processes left" in done.stdout, done.stdout + done.stderr


def test_two_campaigns_share_a_folder_that_holds_damaged_and_newer_entries():
    (work := Path("corpus/work/backend-div_backend/div")).mkdir(parents=True)
    entry = codec.encode(division())
    newer = entry.replace(b'"format":1', b'"format":9')
    for name, content in (("cut", entry[:40]), ("empty", b""), ("noise", b"\xff" * 99), ("newer", newer)):
        (work / name).write_bytes(content)
    first, second = start(1), start(2)
    assert ids_found(first) == ids_found(second) == whole()
    assert (work / "newer").read_bytes() == newer
    assert len(list(Path("reports/runs").iterdir())) == 2


def test_a_newer_known_file_stops_a_run_untouched():
    Path("reports").mkdir()
    Path("reports/known.toml").write_text("format = 4\n")
    process = start(1)
    assert "newer onnxfuzz" in process.communicate()[1] and process.returncode == 2
    assert Path("reports/known.toml").read_text() == "format = 4\n"


def test_a_disk_that_fills_while_a_finding_is_written(tmp_path):
    """Mounting a small disk takes privileges. A limit on file size cuts writes short in the same way."""
    Path("crash-1").write_bytes(codec.encode(division(b=(0, 1))))
    code = (
        "from resource import *\n"
        "from onnxfuzz.cli.main import main; from onnxfuzz.triage.store import Store\n"
        "add = Store.add\n"
        "Store.add = lambda *a, **k: setrlimit(RLIMIT_FSIZE, (700, -1)) or add(*a, **k)\n"
        "main(['triage', 'crash-1', '--engine', 'backend:div_backend'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and "File too large" in done.stderr and "Traceback" not in done.stderr
    assert list(Path("reports/findings").iterdir()) == []
    assert ids_found(start(1)) == whole()


def test_nothing_lingers_when_a_campaign_is_killed_while_its_engine_is_stuck_starting(tmp_path):
    os.mkfifo(tmp_path / "began")
    (tmp_path / "stuck.py").write_text(
        f"import signal\nopen({str(tmp_path / 'began')!r}, 'w').close()\nsignal.pause()\n"
    )
    command = [sys.executable, "-m", "onnxfuzz", "run", "div", "--engine", "backend:stuck"]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path)}) as campaign:
        (tmp_path / "began").read_bytes()
        family = psutil.Process(campaign.pid).children(recursive=True)
        campaign.kill()
    assert len(family) >= 2
    left = psutil.wait_procs(family, timeout=20)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
