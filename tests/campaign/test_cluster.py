import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

from onnxfuzz.campaign import cluster, corpus
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.errors import HarnessError
from onnxfuzz.report.history import read_runs
from onnxfuzz.triage.known import mark
from onnxfuzz.triage.store import Store
from support.findings import seed_a_zero_divisor
from support.paths import SUPPORT

distributed = pytest.importorskip("distributed")


@pytest.fixture
def dask(tmp_path):
    """A scheduler and two workers on loopback, each in a folder of its own."""
    with ExitStack() as stack:

        def start(name, *arguments):
            (folder := tmp_path / name).mkdir()
            shutil.copy(SUPPORT / "div_backend.py", folder)
            environment = {**os.environ, "DIV_BUGS": "zero", "TMPDIR": str(folder)}
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                *local,
                "--scheduler-file",
                tmp_path / "address",
            ]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment))
            stack.callback(process.kill)
            return process

        start("scheduler", "scheduler", "--port", "0")
        workers = [start(name, "worker", "--nthreads", "1", "--no-nanny") for name in "ab"]
        with distributed.Client(
            scheduler_file=tmp_path / "address", timeout=120, set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, workers


def test_a_worker_killed_in_mid_round_costs_only_that_round(dask, tmp_path, monkeypatch):
    address, (doomed, _) = dask
    monkeypatch.setattr(cluster, "_ROUND_CASES", 400)
    folders = {"corpus": tmp_path / "corpus", "reports": tmp_path / "reports"}
    settings = Settings(("div",), ("backend:div_backend",), None, 800, dtypes=("int32",), **folders)

    seed_a_zero_divisor(settings.corpus)

    # The engine of the doomed worker never finishes starting, so its round cannot end before the kill.
    (tmp_path / "a/div_backend.py").write_text("import signal\nopen('begun', 'w').close()\nsignal.pause()\n")

    def on_progress(summary):
        if (tmp_path / "a/begun").exists():
            doomed.kill()

    summary = cluster.run_cluster(settings, address, on_progress)
    assert doomed.poll() is not None and sum("was lost" in note for note in summary.notes) == 1
    assert (summary.cases, len(summary.timeline)) == (800, 2)
    (stored,) = Store(settings.reports).all()
    assert summary.finding_ids == [stored.finding.id] and stored.finding.repro_fails
    entries = [path.read_bytes() for path in corpus.stored(settings.corpus)]
    assert len(entries) == len(set(entries)) > 1
    assert [run.cases for run in read_runs(settings.reports)] == [800]

    # A worker knows the published findings, as a local campaign does.
    published = tmp_path / "published"
    shutil.copytree(stored.path, published / "upstream/by-zero")
    (published / "upstream/by-zero/report.md").write_text("as published")
    mark(published / "known.toml", stored.finding.id, "known")
    seed_a_zero_divisor(tmp_path / "another")
    cluster.run_cluster(replace(settings, runs=100, corpus=tmp_path / "another", reports=published), address)
    assert (Store(published).folder / stored.finding.id / "report.md").read_text() == "as published"

    with pytest.raises(HarnessError, match=r"finished a round.*cannot start"):
        cluster.run_cluster(Settings(("div",), ("backend:absent",), None, 10, **folders), address)


def test_an_address_without_a_scheduler_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECTING", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        for address in (f"tcp://127.0.0.1:{port}", f"nonsense://127.0.0.1:{port}", "127.0.0.1"):
            with pytest.raises(HarnessError, match=f"no Dask scheduler answers at {address}"):
                cluster.run_cluster(Settings(reports=tmp_path), address)
