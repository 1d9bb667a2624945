"""The jobs that `init` writes and our own workflows, executed with a planted memory error."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from onnxfuzz.triage.store import Store
from support.ci_runner import ORDINARY, OVERRUN, PRIVATE, SECRET, Service, readable
from support.findings import cli, seed_a_zero_divisor
from support.paths import SUPPORT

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


@pytest.fixture
def own_runtime(tmp_path, monkeypatch):
    """Makes a repository with a commit for each list of bugs, and gives its night and pull-request jobs."""
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")

    def make(ci, *history):
        subprocess.run(["git", "init", "-q"], check=True)
        cli("init", "--ci", ci, "--source", "a.whl", "--engine", "backend:mine", "--baseline", "none")
        # The runtime exists only once the build step has run.
        script, mark = Path("onnxfuzz-build.sh"), "# <<< END OF YOUR BUILD STEP"
        script.write_text(script.read_text().replace(mark, "cp mine.in mine.py"))
        seed_a_zero_divisor(Path("corpus"))
        source = (SUPPORT / "div_backend.py").read_text()
        for number, bugs in enumerate(history):
            Path("mine.in").write_text(f"{source}BUGS = {bugs!r}  # Commit {number}.\n")
            author = ["-c", "user.name=a", "-c", "user.email=a@a.example"]
            for command in (["add", "."], [*author, "commit", "-qm", "Change the runtime"]):
                subprocess.run(["git", *command], check=True)
        if ci == "gitlab":
            return yaml.safe_load(Path(".gitlab-ci.yml").read_text()).values()
        names = (f".github/workflows/onnxfuzz{kind}.yml" for kind in ("", "-pull-request"))
        return [yaml.safe_load(Path(name).read_text())["jobs"]["fuzz"] for name in names]

    return make


@pytest.mark.parametrize("ci", ["github", "gitlab"])
def test_the_jobs_for_an_own_runtime_disclose_nothing(own_runtime, tmp_path, monkeypatch, ci):
    night, pull_request = own_runtime(ci, [], [])
    service = Service(tmp_path / "night", passphrase="a b", repository=Path.cwd())
    assert not getattr(service, ci)(night)
    assert_only_allowed_things_left(service, monkeypatch)
    service = Service(tmp_path / "pull-request", repository=Path.cwd())
    assert not getattr(service, ci)(pull_request)
    seen = readable(service.outside)
    assert ORDINARY.title in readable(service.artifacts) and SECRET not in seen and PRIVATE not in seen
    assert not service.cache.exists()


@pytest.mark.parametrize(
    ("ci", "before", "says"),
    [("github", [], "failed: 1 new"), ("gitlab", [], "failed: 1 new"), ("github", ["zero"], "passed")],
)
def test_a_pull_request_fails_only_for_what_its_merge_base_does_not_do(
    own_runtime, tmp_path, ci, before, says
):
    _, pull_request = own_runtime(ci, before, ["zero"])
    service = Service(tmp_path / "service", repository=Path.cwd(), planted=False)
    assert getattr(service, ci)(pull_request) == bool(before)
    assert f"The night {says}" in (service.outside / "log").read_text()
