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
from onnxfuzz.report.origin import origin
from onnxfuzz.triage.known import WITH_CATALOGUE

_KEPT = ("findings", "nights", "pending", "runs", "sightings.json")
"""What one night leaves in the reports folder for the next."""
_WRITTEN = (".lock", "index.html", "junit.xml", "onnxfuzz.sarif", "summary.md")
_IGNORING = "# What onnxfuzz writes as it runs.\n"


def set_up(ci: str | None, source: str | None) -> Iterator[str]:
    """In the working folder. Yields a line for each thing done, or left for the user to do."""
    known = Path("reports/known.toml")
    yield _create(known, WITH_CATALOGUE)
    if not re.search(rb"(?m)^\s*catalogue\s*=", known.read_bytes().replace(b"\0", b"")):
        yield f"To count the published bugs as known, put `catalogue = true` at the top of {known}."
    yield from _if_ignored(known)
    rules = "".join(f"/{name}\n" for name in sorted((*_KEPT, *_WRITTEN)))
    yield _create(Path("reports/.gitignore"), _IGNORING + rules)
    yield _create(Path("corpus/.gitignore"), _IGNORING + "/work\n")
    yield from _job(ci, source)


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
    if os.path.lexists(path):
        yield f"Kept {path}, which was there already."
        return
    if source is None:
        source, remarks = _source(root)
        yield from remarks
    yield _create(path, _job_text(ci, source, folder))
    if ci == "gitlab":
        yield "The job runs in scheduled pipelines: add one under Build > Pipeline schedules."


def _source(root: Path) -> tuple[str, list[str]]:
    """What the job gives to pip, and what the user should know of that."""
    found = origin()
    if found is None:
        raise BadInput("no job was written: pip did not record where this copy came from, so give --source")
    path = found.path
    if path is None:
        return found.url, []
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
        state=["corpus/work", *(f"reports/{name}" for name in _KEPT)],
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
