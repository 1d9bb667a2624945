"""Setting a user's project up: `known.toml`, ignore rules and the CI jobs. Nothing is overwritten."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnxfuzz.engines import registry
from onnxfuzz.engines.exec import Exec
from onnxfuzz.errors import BadInput, OnnxfuzzError
from onnxfuzz.files import write_atomic
from onnxfuzz.report.git import git
from onnxfuzz.report.job_text import BUILD_SCRIPT, TEMPLATES, Jobs, is_own_build
from onnxfuzz.report.origin import holds_credentials, origin
from onnxfuzz.report.pack import PASSPHRASE, RENDERED, STATE
from onnxfuzz.triage.baseline import accept
from onnxfuzz.triage.known import WITH_CATALOGUE, Accepted, add_profile, read_decisions, set_baseline
from onnxfuzz.triage.profile_choice import chosen_profiles, standing_profile

_SHARED = (".gitignore", "known.toml", "upstream")
"""The parts of the reports folder that git does not ignore."""
_SPARE_OTHER_JOBS = (
    "A schedule runs your other jobs too. To stop that, give each of them `except: [schedules]`, or if it "
    """has `rules`, the first rule `{if: '$CI_PIPELINE_SOURCE == "schedule"', when: never}`. """
    "Any `workflow: rules` must allow schedules."
)
_MERGE_REQUESTS = (
    "The job onnxfuzz-merge-request runs in merge request pipelines. Give your other jobs a rule for "
    "`merge_request_event` too, or a merge request is judged by that job alone."
)


def set_up(
    ci: str | None, source: str | None, spec: str = "", baseline: str = "", profiles: Sequence[Path] = ()
) -> Iterator[str]:
    """Set up the working folder. Yields a line for each step that was done or is left for the user."""
    if source is not None and holds_credentials(source):
        raise BadInput("--source holds a password or a token, and the job is committed: use a CI secret")
    engine = _engine(spec) if spec else None
    if baseline not in ("", "none"):
        registry.parse(baseline)
    chosen_profiles(list(map(str, profiles)), [spec or "onnxruntime"], None)
    for profile in profiles:
        standing_profile(profile)
    known = Path("reports/known.toml")
    fresh = not os.path.lexists(known)
    yield _create(known, WITH_CATALOGUE)
    for profile in profiles:
        add_profile(known, os.path.relpath(profile.resolve(), known.parent.resolve()))
        yield f"{known} now names the profile {profile}: commit that too."
        yield from _if_ignored(profile)
    if baseline != "none":
        yield from _baseline(known, spec or "onnxruntime", baseline, fresh)
    if not re.search(rb"(?m)^\s*catalogue\s*=", known.read_bytes().replace(b"\0", b"")):
        yield f"To count the published bugs as known, put `catalogue = true` at the top of {known}."
    yield from _if_ignored(known)
    yield _create(Path("reports/.gitignore"), _reports_rules())
    yield _create(Path("corpus/.gitignore"), "# What onnxfuzz writes as it runs.\n/work\n")
    yield from _job(ci, source, engine)


def _engine(spec: str) -> registry.Spec:
    engine = registry.parse(spec)
    if not spec.isprintable() or "${{" in spec:
        raise BadInput(f"the engine {spec!r} cannot be written into a job")
    if engine.family == "native" and engine.argument.startswith(("/", "~")):
        raise BadInput("give the C file as a relative path, so that a job finds it in each of its checkouts")
    if engine.family == "exec":
        first, *others = words = Exec(engine.argument).command()
        paths = [word for word in words if "/" in word] + [word for word in others if os.path.isfile(word)]
        if all(map(os.path.isabs, paths)):
            raise BadInput(
                f"give the program as a relative path, such as ./{os.path.basename(first)}. Otherwise the "
                "job for a pull request would compare one build with itself"
            )
    return engine


def _baseline(known: Path, spec: str, baseline: str, fresh: bool) -> Iterator[str]:
    """Set the baseline.

    An existing `known.toml` gets one only on request, and its baseline is never replaced.
    """
    name = registry.parse(spec).name
    if accepted := read_decisions(known).baselines.get(name):
        yield f"The baseline of {name} stays {accepted.engine}."
    elif baseline not in ("", name):
        set_baseline(known, name, Accepted(baseline))
        yield f"The baseline in {known} is now {baseline}. The nightly job must be able to run it too."
    elif baseline:
        yield accept(known, name)
    elif not fresh:
        yield f"{name} has no baseline in {known}. `onnxfuzz accept` makes it the installed release."
    else:
        try:
            yield accept(known, spec)
        except OnnxfuzzError as error:
            yield f"No baseline was set, so each new finding fails a night until it is marked: {error}"


def _reports_rules() -> str:
    """Return the .gitignore of the reports folder.

    It is an allow-list, so nothing that a run writes is committed. Files that the user already tracks stay
    visible.
    """
    tracked = {name.split("/")[1] for name in git("ls-files", "-z", "reports/").split("\0") if "/" in name}
    theirs = sorted(tracked - {*_SHARED, *STATE, *RENDERED, "index.html", "private"})
    names = (re.sub(r"[][*?\\ ]", r"\\\g<0>", name) for name in (*_SHARED, *theirs))
    heading = "# What runs write may hold memory errors and private models. List here what git may see.\n"
    return heading + "/*\n" + "".join(f"!/{name}\n" for name in names)


def _job(ci: str | None, source: str | None, engine: registry.Spec | None) -> Iterator[str]:
    """Write the CI job at the repository's root, which may be above the working folder."""
    root, folder = Path(git("rev-parse", "--show-cdup")), git("rev-parse", "--show-prefix")
    pipeline = root / ".gitlab-ci.yml"
    if ci is None:
        ci = "gitlab" if pipeline.exists() or "gitlab" in git("remote", "get-url", "origin") else "github"
    path = root / ".github/workflows/onnxfuzz.yml" if ci == "github" else pipeline
    if path == pipeline and pipeline.exists() and b"\nonnxfuzz:" not in pipeline.read_bytes():
        path = root / ".gitlab/onnxfuzz.yml"
        if b".gitlab/onnxfuzz.yml" not in pipeline.read_bytes():
            yield f"Add `include: .gitlab/onnxfuzz.yml` to {pipeline}, and `test` to any `stages` there."
        yield _SPARE_OTHER_JOBS
    if os.path.lexists(path):
        yield f"Kept {path}, which was there already."
        if path.is_file() and b"onnxfuzz pack" not in path.read_bytes():
            yield (
                f"The job in {path} does not use `onnxfuzz pack`, so its cache or its artifacts may disclose "
                "memory errors and private models. Delete the job and its caches, and run `init` again."
            )
        elif engine and path.is_file() and engine.name.encode() not in path.read_bytes():
            yield f"That job does not fuzz {engine.name}. To replace it, delete it and run `init` again."
        return
    if source is None:
        source, remarks = _source(root)
        yield from remarks
    jobs = Jobs(source, folder, engine)
    yield _create(path, jobs.text(ci))
    if is_own_build(engine):
        if ci == "github":
            yield _create(path.with_name("onnxfuzz-pull-request.yml"), jobs.text("github-pull-request"))
        else:
            yield _MERGE_REQUESTS
        yield _create(Path(BUILD_SCRIPT), (TEMPLATES / "build.sh").read_bytes())
        yield f"Put the commands that build your runtime at the marked place in {BUILD_SCRIPT}."
        yield from _if_ignored(Path(BUILD_SCRIPT))
    yield (
        f"In a public repository, set the CI secret {PASSPHRASE}. "
        "Without it the job keeps neither memory errors nor the corpus."
    )
    if ci == "gitlab":
        yield "The job runs in scheduled pipelines: add one under Build > Pipeline schedules."


def _source(root: Path) -> tuple[str, list[str]]:
    """Return the source that the job gives to `pip install`, and notes about it for the user."""
    found = origin()
    if found is None:
        raise BadInput("no job was written: pip did not record where this copy came from, so give --source")
    path = found.path
    if path is None:
        remark = (
            f"The job installs {found.url}, as a runner has none of your keys or passwords. If that needs a "
            "login, add a token from a CI secret to its `pip install` line."
        )
        return found.url, [remark] * found.needed_login
    if found.url.startswith("file:") and root.resolve() in path.resolve().parents and path.exists():
        relative = os.path.relpath(path)
        if not git("check-ignore", relative):
            return f"./{relative}", [f"The job installs onnxfuzz from {relative}: commit that too."]
    if path.is_file():
        copy = Path("vendor", path.name)
        return f"./{copy}", [
            _create(copy, path.read_bytes()),
            f"The job installs that copy of {path}: commit it.",
            *_if_ignored(copy),
        ]
    return found.url, [
        f"The job installs onnxfuzz from {path}, which only a runner on this machine can reach. "
        "For any other, change its `pip install` line to a git URL or a wheel."
    ]


def _if_ignored(path: Path) -> Iterator[str]:
    if git("check-ignore", str(path)):
        yield f"git ignores {path}, and CI needs it: add it with `git add --force`."


def _create(path: Path, content: str | bytes) -> str:
    if os.path.lexists(path):
        return f"Kept {path}, which was there already."
    write_atomic(path, content)
    return f"Wrote {path}."
