"""Setting a user's project up: `known.toml`, ignore rules and a nightly job. Nothing is overwritten."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import jinja2

from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.report.git import git
from onnxfuzz.report.origin import holds_credentials, origin
from onnxfuzz.report.pack import PASSPHRASE, RENDERED, STATE
from onnxfuzz.triage.known import WITH_CATALOGUE

_SHARED = (".gitignore", "known.toml", "upstream")
"""What git may see of the reports folder."""
_SPARE_OTHER_JOBS = (
    "A schedule runs your other jobs too. To stop that, give each of them `except: [schedules]`, or if it "
    """has `rules`, the first rule `{if: '$CI_PIPELINE_SOURCE == "schedule"', when: never}`. """
    "Any `workflow: rules` must allow schedules."
)


def set_up(ci: str | None, source: str | None) -> Iterator[str]:
    """In the working folder. Yields a line for each thing done, or left for the user to do."""
    if source is not None and holds_credentials(source):
        raise BadInput("--source holds a password or a token, and the job is committed: use a CI secret")
    known = Path("reports/known.toml")
    yield _create(known, WITH_CATALOGUE)
    if not re.search(rb"(?m)^\s*catalogue\s*=", known.read_bytes().replace(b"\0", b"")):
        yield f"To count the published bugs as known, put `catalogue = true` at the top of {known}."
    yield from _if_ignored(known)
    yield _create(Path("reports/.gitignore"), _reports_rules())
    yield _create(Path("corpus/.gitignore"), "# What onnxfuzz writes as it runs.\n/work\n")
    yield from _job(ci, source)


def _reports_rules() -> str:
    """An allow-list, so that nothing a run writes is committed. What the user tracks there stays visible."""
    tracked = {name.split("/")[1] for name in git("ls-files", "-z", "reports/").split("\0") if "/" in name}
    theirs = sorted(tracked - {*_SHARED, *STATE, *RENDERED, "index.html", "private"})
    names = (re.sub(r"[][*?\\ ]", r"\\\g<0>", name) for name in (*_SHARED, *theirs))
    heading = "# What runs write may hold memory errors and private models. List here what git may see.\n"
    return heading + "/*\n" + "".join(f"!/{name}\n" for name in names)


def _job(ci: str | None, source: str | None) -> Iterator[str]:
    """A CI service looks for it at the repository's root, which may be above the working folder."""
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
        return
    if source is None:
        source, remarks = _source(root)
        yield from remarks
    yield _create(path, _job_text(ci, source, folder))
    yield (
        f"In a public repository, set the CI secret {PASSPHRASE}. "
        "Without it the job keeps neither memory errors nor the corpus."
    )
    if ci == "gitlab":
        yield "The job runs in scheduled pipelines: add one under Build > Pipeline schedules."


def _source(root: Path) -> tuple[str, list[str]]:
    """What the job gives to pip, and what the user should know of that."""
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


def _job_text(ci: str, source: str, folder: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("jobs")),
        undefined=jinja2.StrictUndefined,
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(scalar=_scalar, shell=shlex.quote)
    return environment.get_template(f"{ci}.yml").render(
        folder=folder,
        install=f"pip install {shlex.quote(source)}",
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
    )


def _scalar(text: str) -> str:
    """For YAML: as it is where that is safe, or else quoted."""
    return (
        text
        if re.fullmatch(r"[A-Za-z](?:[\w ./@+=%'-]|:(?=\S))*", text)
        else json.dumps(text, ensure_ascii=False)
    )


def _create(path: Path, content: str | bytes) -> str:
    if os.path.lexists(path):
        return f"Kept {path}, which was there already."
    write_atomic(path, content)
    return f"Wrote {path}."
