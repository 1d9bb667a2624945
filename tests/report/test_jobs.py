"""The jobs that `init` writes and our own workflows, executed with a planted memory error."""

import shutil
from pathlib import Path

import pytest
import yaml

from findings import cli
from onnxfuzz.triage.store import Store
from support.ci_runner import ORDINARY, OVERRUN, PRIVATE, SECRET, Service, readable

pytestmark = pytest.mark.skipif(not (shutil.which("gpg") and shutil.which("jq")), reason="needs gpg and jq")
WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for ci in ("github", "gitlab"):
        cli("init", "--ci", ci, "--source", "https://a.example/a.whl")
    return {
        "github": yaml.safe_load(Path(".github/workflows/onnxfuzz.yml").read_text())["jobs"]["fuzz"],
        "gitlab": yaml.safe_load(Path(".gitlab-ci.yml").read_text())["onnxfuzz"],
    }


def own(name):
    return yaml.safe_load((WORKFLOWS / name).read_text())["jobs"]


def assert_only_allowed_things_left(service, monkeypatch):
    seen, shown = readable(service.outside), readable(service.artifacts / "reports")
    assert (SECRET in seen) == (SECRET in shown) == service.private and PRIVATE not in seen
    assert OVERRUN.id in shown and ORDINARY.title in shown
    monkeypatch.setenv("ONNXFUZZ_PASSPHRASE", service.passphrase)
    opened = service.root / "opened"
    cli("unpack", service.cache, "--corpus", opened / "corpus", "--reports", opened / "reports")
    kept, everything = Store(opened / "reports").ids(), service.private or bool(service.passphrase)
    assert ORDINARY.id in kept and (OVERRUN.id in kept) == everything == (opened / "corpus/work").exists()
    assert PRIVATE not in readable(opened)


@pytest.mark.parametrize("ci", ["github", "gitlab"])
@pytest.mark.parametrize(("private", "passphrase"), [(False, ""), (False, "a b"), (True, "")])
def test_a_written_job_discloses_only_in_a_private_repository(
    written, tmp_path, monkeypatch, ci, private, passphrase
):
    service = Service(tmp_path / "service", private, passphrase)
    assert not getattr(service, ci)(written[ci])
    assert_only_allowed_things_left(service, monkeypatch)


@pytest.mark.parametrize("how", [{"failing": "Install"}, {"failing": "Pack"}, {"cancelled": "Fuzz"}], ids=str)
def test_a_job_that_breaks_off_saves_nothing(written, tmp_path, how):
    service = Service(tmp_path / "service")
    assert not service.github(written["github"], **how)
    assert not service.cache.exists() and not service.artifacts.exists()
    assert SECRET not in readable(service.outside)


@pytest.mark.parametrize("passphrase", ["", "a b"])
def test_our_shards_reach_the_merge_undisclosed(tmp_path, monkeypatch, passphrase):
    service, jobs = Service(tmp_path, passphrase=passphrase), own("nightly.yml")
    service.github(jobs["fuzz"], {"engine": "onnxruntime", "shard": 1})
    assert not service.github(jobs["merge"])
    assert "The night failed" in (service.artifacts / "reports/reports/summary.md").read_text()
    assert_only_allowed_things_left(service, monkeypatch)


def test_a_pull_request_uploads_no_memory_error(tmp_path):
    service = Service(tmp_path)
    assert not service.github(own("pull-request.yml")["fuzz"])
    seen = readable(service.outside)
    assert ORDINARY.title in readable(service.artifacts) and SECRET not in seen and PRIVATE not in seen
