"""Findings as SARIF 2.1.0, for code scanning. A finding's id is its fingerprint."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from onnxfuzz import __version__
from onnxfuzz.case.text import printable, shortened
from onnxfuzz.native.location import Location, in_message
from onnxfuzz.report.git import git
from onnxfuzz.report.nightly import Night, public_words
from onnxfuzz.report.paths import without_paths
from onnxfuzz.report.terminal import is_withheld
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.stored import CLOSED, FAILING, Stored

_RULES = {
    "div-signal": (
        "The engine dies on a division",
        "An integer division by zero, or of the smallest integer by -1, trapped and killed the process. A "
        "result or a clean error would both have been right.",
    ),
    "crash": (
        "The engine crashes",
        "The process died while it loaded or ran a model. Even an invalid model must get a clean error.",
    ),
    "hang": (
        "The engine gives no answer",
        "Loading or running a small model did not end within the time limit.",
    ),
    "mismatch": (
        "The engine returns a wrong value, shape or dtype",
        "An output lies outside all that the ONNX specification and rounding allow, or an input was "
        "overwritten, and no error was raised.",
    ),
    "error": (
        "The engine refuses a valid case that it claims to support",
        "A valid model with a defined result was refused, with a message that does not say that something "
        "is unsupported.",
    ),
}
_HELP = (
    "The message gives the finding's id. Beside the night's reports folder, `onnxfuzz show ID` explains "
    "it and `onnxfuzz repro ID` runs it again; `findings/ID/report.md` is ready to file upstream. Fix it, or "
    "run `onnxfuzz mark ID known` and commit known.toml."
)
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}


def sarif(
    night: Night, findings: Sequence[Stored], known: Path = Path("reports/known.toml"), disclose: bool = False
) -> str:
    """Return the night as SARIF.

    Fixed findings are left out, which makes code scanning close their alerts.
    """
    rules = [
        {
            "id": kind,
            "shortDescription": {"text": short},
            "fullDescription": {"text": full},
            "help": dict.fromkeys(("text", "markdown"), f"{full} {_HELP}"),
        }
        for kind, (short, full) in _RULES.items()
    ]
    errors = [{"level": "error", "message": _message(without_paths(error))} for error in night.errors]
    places = _Places(known)
    run = {
        "tool": {"driver": {"name": "onnxfuzz", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "results": [_result(stored, places, disclose) for stored in findings if stored.state not in CLOSED],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


class _Places:
    """Chooses where alerts point.

    Code scanning needs a file that git tracks, and a finding's files are not tracked.
    """

    def __init__(self, known: Path) -> None:
        self._tracked = _git_files(":/")
        own = _git_files(f":(literal){known}") or _git_files(":/.github/workflows") or self._tracked
        self._usual = own[0] if own else known.name

    def of(self, name: str, line: int) -> dict[str, Any]:
        """Return the failing line if the repository has its file, or else known.toml, where findings are
        marked.
        """
        matches = [path for path in self._tracked if name and f"/{name}".endswith(f"/{path}")]
        matches = matches or [path for path in self._tracked if name and path.endswith(f"/{name}")]
        path, start = (matches[0], line) if len(matches) == 1 else (self._usual, 1)
        return {"artifactLocation": {"uri": quote(os.fsencode(path))}, "region": {"startLine": start or 1}}


def _git_files(pattern: str) -> list[str]:
    """Return the matching tracked files, relative to the repository's root.

    There are none outside a repository.
    """
    return git("ls-files", "-z", "--full-name", pattern).split("\0")[:-1]


def _result(stored: Stored, places: _Places, disclose: bool) -> dict[str, Any]:
    finding, (title, detail) = stored.finding, public_words(stored, disclose)
    place = _location(finding) if disclose or not is_withheld(stored) else None
    if place:
        detail = f"Source: {place.words()}. {detail}"
    note = "The baseline has it too, and it was never seen before." if stored.discovered else stored.remark
    note = note and f"{without_paths(note)} "
    result = {
        "ruleId": finding.kind,
        "level": _LEVELS[finding.severity],
        "message": _message(f"{title} ({finding.engine} {finding.version}, id {finding.id}). {note}{detail}"),
        "locations": [{"physicalLocation": places.of(place.file, place.line) if place else places.of("", 0)}],
        # GitHub tells alerts apart by the second key alone.
        "partialFingerprints": {
            "onnxfuzzFinding/v1": finding.id,
            "primaryLocationLineHash": f"{finding.id}:1",
        },
        "properties": {"state": stored.state, "severity": finding.severity, "engine": finding.engine},
    }
    if stored.state not in FAILING and not stored.discovered:
        result["suppressions"] = [{"kind": "external", "justification": f"Its state is {stored.state}."}]
    return result


def _location(finding: Finding) -> Location | None:
    """Return a finding's place in the source.

    For a crash stored by an earlier release, it is parsed from text.
    """
    return finding.location or (in_message(finding.crash.source) if finding.crash else None)


def _message(text: str) -> dict[str, str]:
    """Escape a SARIF message, in which brackets would make links and braces would make placeholders."""
    escaped = re.sub(r"[\[\]\\]", r"\\\g<0>", shortened(printable(text), 1000))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}
