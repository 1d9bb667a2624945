"""Findings as SARIF 2.1.0, for code scanning. A finding's id is its fingerprint."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from onnxfuzz import __version__
from onnxfuzz.case.text import printable, shortened
from onnxfuzz.report.nightly import Night
from onnxfuzz.triage.store import FAILING, Stored

_RULES = {
    "div-signal": "The engine dies on a division",
    "crash": "The engine crashes",
    "hang": "The engine gives no answer",
    "mismatch": "The engine returns a wrong value, shape or dtype",
    "error": "The engine refuses a valid case that it claims to support",
}
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}


def sarif(night: Night, findings: Sequence[Stored]) -> str:
    """Fixed findings are left out, which is how an alert is closed."""
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in _RULES.items()]
    errors = [{"level": "error", "message": _message(error)} for error in night.errors]
    run = {
        "tool": {"driver": {"name": "onnxfuzz", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "results": [_result(stored) for stored in findings if stored.state != "fixed"],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _result(stored: Stored) -> dict[str, Any]:
    finding = stored.finding
    place = {"artifactLocation": {"uri": _uri(stored.path / "repro.py")}, "region": {"startLine": 1}}
    result = {
        "ruleId": finding.kind,
        "level": _LEVELS[finding.severity],
        "message": _message(f"{finding.title} ({finding.engine} {finding.version}). {finding.detail}"),
        "locations": [{"physicalLocation": place}],
        # GitHub tells alerts apart by the second key alone.
        "partialFingerprints": {
            "onnxfuzzFinding/v1": finding.id,
            "primaryLocationLineHash": f"{finding.id}:1",
        },
        "properties": {"state": stored.state, "severity": finding.severity, "engine": finding.engine},
    }
    if stored.state not in FAILING:
        result["suppressions"] = [{"kind": "external", "justification": f"{stored.state} in known.toml"}]
    return result


def _message(text: str) -> dict[str, str]:
    """In SARIF's messages, brackets make links and braces make placeholders."""
    escaped = re.sub(r"[\[\]\\]", r"\\\g<0>", shortened(printable(text), 1000))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}


def _uri(path: Path) -> str:
    path, here = path.resolve(), Path.cwd().resolve()
    return quote(bytes(path.relative_to(here))) if path.is_relative_to(here) else path.as_uri()
