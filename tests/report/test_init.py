import importlib.metadata
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from onnxfuzz.triage.known import WITH_CATALOGUE, read_decisions
from support.findings import cli, seed_a_zero_divisor
from support.paths import SUPPORT

COMMIT = "0123456789" * 4
FROM_GIT = {"url": "https://a.example/fuzz.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}}


def git(*arguments, folder="."):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@a.example", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture
def came_from(tmp_path, monkeypatch):
    """Moves into an empty project, and makes this copy look installed from elsewhere."""
    info = tmp_path / "site" / "onnxfuzz-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: onnxfuzz\nVersion: 1\n")
    monkeypatch.syspath_prepend(info.parent)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return lambda record: (info / "direct_url.json").write_text(json.dumps(record))


def installed(path=".github/workflows/onnxfuzz.yml"):
    job = yaml.safe_load(Path(path).read_text())
    lines = (
        job["onnxfuzz"]["script"]
        if "onnxfuzz" in job
        else [s.get("run", "") for s in job["jobs"]["fuzz"]["steps"]]
    )
    (line,) = (line for line in lines if line.startswith("pip install"))
    (source,) = shlex.split(line)[2:]
    return source


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("ci", "job"), [("github", ".github/workflows/onnxfuzz.yml"), ("gitlab", ".gitlab-ci.yml")]
)
def test_it_sets_a_project_up_once(came_from, ci, job):
    came_from(FROM_GIT)
    assert cli("init", "--ci", ci).exit_code == 0
    assert installed(job) == f"git+https://a.example/fuzz.git@{COMMIT}"
    assert Path("reports/known.toml").read_text().startswith(WITH_CATALOGUE)
    before = files()
    again = cli("init", "--ci", ci)
    assert again.exit_code == 0 and "Wrote" not in again.stdout and files() == before


def test_git_sees_only_what_is_listed_and_what_the_user_tracks(came_from):
    came_from(FROM_GIT)
    git("init")
    Path("reports/my [notes]").mkdir(parents=True)
    Path("reports/my [notes]/a").touch()
    git("add", ".")
    cli("init")
    written = ["reports/private/a", "reports/.triage.lock", "reports/anything", "corpus/work/div/a.onnx"]
    kept = ["reports/known.toml", "reports/upstream/a/b", "reports/my [notes]/b", "corpus/regressions/a/b"]
    assert git("check-ignore", *written, *kept).split() == written


@pytest.mark.parametrize("earlier_release", [False, True])
def test_git_status_is_clean_after_a_night(came_from, monkeypatch, earlier_release):
    monkeypatch.setenv("DIV_BUGS", "zero")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    shutil.copy(SUPPORT / "div_backend.py", ".")
    came_from(FROM_GIT)
    git("init")
    if earlier_release:
        names = ".lock findings index.html junit.xml nights onnxfuzz.sarif pending runs sightings.json"
        names += " summary.md"
        Path("reports").mkdir()
        Path("reports/.gitignore").write_text("".join(f"/{name}\n" for name in names.split()))
    cli("init")
    seed_a_zero_divisor(Path("corpus"))
    git("add", ".")
    git("commit", "-m", "a")
    assert cli("ci", "div", "--runs", 30, "--engine", "backend:div_backend").exit_code == 1
    assert git("status", "--porcelain") == ""


def test_a_job_that_does_not_pack_is_pointed_out(came_from):
    came_from(FROM_GIT)
    assert "may disclose" not in cli("init").stdout + cli("init").stdout
    Path(".github/workflows/onnxfuzz.yml").write_text("name: onnxfuzz\n")
    assert "may disclose" in cli("init").stdout


@pytest.mark.parametrize(
    "remote",
    [
        "git@a.example:team/fuzz.git",
        "ssh://git@a.example:2222/team/fuzz.git",
        "ssh://ann:hunter2@a.example/team/fuzz.git",
        "https://hunter2@a.example/team/fuzz.git",
    ],
)
@pytest.mark.parametrize("cloned", [True, False])
def test_the_source_needs_no_key_and_holds_no_credentials(came_from, tmp_path, remote, cloned):
    clone = tmp_path / "clone"
    git("init", clone)
    git("commit", "--allow-empty", "-m", "a", folder=clone)
    git("remote", "add", "origin", remote, folder=clone)
    git("update-ref", "refs/remotes/origin/main", "HEAD", folder=clone)
    commit = git("rev-parse", "HEAD", folder=clone)
    direct = {"url": remote, "vcs_info": {"vcs": "git", "commit_id": commit}}
    came_from({"url": clone.as_uri(), "dir_info": {}} if cloned or "://" not in remote else direct)
    said = cli("init").stdout
    assert installed() == f"git+https://a.example/team/fuzz.git@{commit}"
    assert "a CI secret" in said and "hunter2" not in said


def test_a_source_with_credentials_is_refused(came_from):
    result = cli("init", "--source", "git+https://ann:hunter2@a.example/fuzz.git")
    assert result.exit_code == 2 and "hunter2" not in result.output and not files()
    assert cli("init", "--source", "git+https://a:${{ secrets.A }}@a.example/fuzz.git@v1").exit_code == 0


def test_a_users_files_stay_and_they_are_told_what_to_add(came_from):
    came_from(FROM_GIT)
    Path("reports").mkdir()
    Path("reports/known.toml").write_text("format = 1\n")
    Path(".gitlab-ci.yml").write_text("build:\n  script: [make]\n")
    before, said = files(), cli("init").stdout
    assert before.items() <= files().items() and COMMIT in installed(".gitlab/onnxfuzz.yml")
    assert "catalogue = true" in said and "include: .gitlab/onnxfuzz.yml" in said
    assert "except: [schedules]" in said and "when: never" in said


def test_below_a_repositorys_root_the_job_goes_to_the_root(came_from, monkeypatch):
    came_from(FROM_GIT)
    git("init")
    Path("my fuzz").mkdir()
    monkeypatch.chdir("my fuzz")
    cli("init")
    workflow = yaml.safe_load(Path("../.github/workflows/onnxfuzz.yml").read_text())
    assert workflow["jobs"]["fuzz"]["defaults"]["run"]["working-directory"] == "my fuzz/"
    assert workflow["jobs"]["fuzz"]["steps"][-1]["with"]["sarif_file"] == "my fuzz/alerts.sarif"


def test_a_local_wheel_travels_with_the_project(came_from, tmp_path):
    wheel = tmp_path / "my wheels" / "onnxfuzz-1-py3-none-any.whl"
    wheel.parent.mkdir()
    wheel.write_bytes(b"a wheel")
    came_from({"url": wheel.as_uri(), "archive_info": {}})
    git("init")
    Path(".gitignore").write_text("*.whl\n")
    assert f"git ignores vendor/{wheel.name}" in cli("init").stdout
    assert not Path(installed()).is_absolute() and Path(installed()).read_bytes() == b"a wheel"


def test_a_local_clone_stands_for_its_remote_once_that_has_the_commit(came_from, tmp_path):
    clone = tmp_path / "clone"
    git("init", clone)
    git("commit", "--allow-empty", "-m", "a", folder=clone)
    git("remote", "add", "origin", "https://ann:token@a.example/fuzz.git", folder=clone)
    came_from({"url": clone.as_uri(), "dir_info": {}})
    assert "only a runner on this machine" in cli("init").stdout and installed() == clone.as_uri()
    git("update-ref", "refs/remotes/origin/main", "HEAD", folder=clone)
    cli("init", "--ci", "gitlab")
    assert (
        installed(".gitlab-ci.yml")
        == f"git+https://a.example/fuzz.git@{git('rev-parse', 'HEAD', folder=clone)}"
    )


def test_with_no_known_origin_it_asks_for_one(came_from, monkeypatch):
    monkeypatch.setattr("onnxfuzz.report.project.origin", lambda: None)
    result = cli("init")
    assert result.exit_code == 2 and "--source" in result.stderr and not Path(".github").exists()
    odd = "https://a.example/a b.whl#sha256=1: 2"
    assert cli("init", "--source", odd).exit_code == 0 and installed() == odd


def baselines():
    return {name: one.engine for name, one in read_decisions(Path("reports/known.toml")).baselines.items()}


def test_the_baseline_is_the_installed_release_unless_another_is_named(came_from):
    came_from(FROM_GIT)
    cli("init")
    installed_release = {"onnxruntime": f"onnxruntime=={importlib.metadata.version('onnxruntime')}"}
    assert baselines() == installed_release
    assert "stays" in cli("init", "--baseline", "onnxruntime==1.20.1").stdout
    again = cli("init", "--engine", "backend:mine", "--baseline", "backend:mine@/old/python")
    assert baselines() == installed_release | {"backend:mine": "backend:mine@/old/python"}
    assert "does not fuzz backend:mine" in again.stdout


def test_a_runtime_that_is_not_built_yet_gets_jobs_and_no_baseline(came_from):
    came_from(FROM_GIT)
    result = cli("init", "--engine", "backend:absent")
    assert result.exit_code == 0 and "No baseline was set" in result.stdout and not baselines()
    assert "YOUR BUILD STEP" in Path("onnxfuzz-build.sh").read_text()


def test_a_published_release_is_not_built(came_from):
    came_from(FROM_GIT)
    cli("init", "--engine", "tract==0.22.0", "--baseline", "none")
    assert "--engine tract==0.22.0" in Path(".github/workflows/onnxfuzz.yml").read_text()
    assert len(list(Path(".github/workflows").iterdir())) == 1 and not Path("onnxfuzz-build.sh").exists()


@pytest.mark.parametrize(
    "given",
    [("--engine", "mine"), ("--baseline", "mine"), ("--engine", "native:/a.c"), ("--engine", "backend:a\nb")],
)
def test_a_bad_engine_is_refused_before_anything_is_written(came_from, given):
    came_from(FROM_GIT)
    assert cli("init", *given).exit_code == 2 and not files()
