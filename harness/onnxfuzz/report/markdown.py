"""`report.md`: a finding under the headings of its upstream's bug template, ready to paste."""

import platform
from typing import NamedTuple

from onnxfuzz import __version__
from onnxfuzz.report import describe
from onnxfuzz.report.markup import block, inline, table
from onnxfuzz.report.repro import needs_files
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.finding import Finding

Sections = list[tuple[str, list[str]]]


class _Parts(NamedTuple):
    """Each is a list of paragraphs."""

    expected: list[str]
    actual: list[str]
    analysis: list[str]
    steps: list[str]


def bug_report(evidence: Evidence, script: str) -> str:
    finding = evidence.finding
    parts = _Parts(_expected(evidence), _actual(finding), _analysis(evidence), _steps(finding, script))
    template = {"onnxruntime": _onnxruntime, "tvm": _tvm}.get(finding.engine.partition(":")[0], _general)
    paragraphs = [f"# {'[Bug] ' if finding.engine == 'tvm' else ''}{inline(finding.title)}"]
    if finding.crash is not None and finding.crash.memory_error:
        paragraphs.append(f"> **Do not file this in public.** {describe.DISCLOSURE}")
    for heading, body in template(finding, parts):
        paragraphs += [f"### {heading}", *body]
    return "\n\n".join([*paragraphs, f"Found by onnxfuzz {__version__} as `{finding.id}`."]) + "\n"


def _onnxruntime(finding: Finding, parts: _Parts) -> Sections:
    from_source = "dev" in finding.version or "+" in finding.version
    return [
        (
            "Describe the issue",
            ["**Actual**", *parts.actual, "**Expected**", *parts.expected, *parts.analysis],
        ),
        ("To reproduce", parts.steps),
        ("Urgency", ["No deadline: it was found by fuzzing."]),
        ("Platform", [platform.system()]),
        ("OS Version", [inline(_system(finding))]),
        ("ONNX Runtime Installation", ["Built from Source" if from_source else "Released Package"]),
        ("ONNX Runtime Version or Commit ID", [inline(finding.version)]),
        ("ONNX Runtime API", ["Python"]),
        ("Architecture", [{"x86_64": "X64", "aarch64": "ARM64"}.get(platform.machine(), "Other / Unknown")]),
        ("Execution Provider", [inline(finding.engine.partition(":")[2] or "Default CPU")]),
    ]


def _tvm(finding: Finding, parts: _Parts) -> Sections:
    return [
        ("Expected behavior", parts.expected),
        ("Actual behavior", [*parts.actual, *parts.analysis]),
        ("Environment", [_environment(finding)]),
        ("Steps to reproduce", parts.steps),
        ("Triage", ["* needs-triage\n* frontend:onnx"]),
    ]


def _general(finding: Finding, parts: _Parts) -> Sections:
    return [
        ("What happens", parts.actual),
        ("What should happen", parts.expected),
        ("Steps to reproduce", parts.steps),
        ("Analysis", parts.analysis),
        ("Environment", [_environment(finding)]),
    ]


def _expected(evidence: Evidence) -> list[str]:
    finding = evidence.finding
    paragraphs = [inline(describe.expected(finding, evidence.defined))]
    if finding.worst is not None and finding.worst.low != finding.worst.high:
        paragraphs[0] += " That range allows for rounding."
    return [*paragraphs, inline(finding.rule)] if finding.rule else paragraphs


def _actual(finding: Finding) -> list[str]:
    said = describe.actual(finding)
    paragraphs = [block(said) if "\n" in said or finding.kind == "error" else inline(said)]
    if crash := finding.crash:
        paragraphs.append(table(["Crash", ""], describe.anatomy(finding)))
        if crash.backtrace:
            paragraphs += ["Backtrace:", block("\n".join(crash.backtrace[:12]))]
        if crash.stderr.strip():
            paragraphs += ["Standard error:", block(crash.stderr[-2000:])]
    return paragraphs


def _analysis(evidence: Evidence) -> list[str]:
    finding = evidence.finding
    paragraphs = [
        f"The {'smallest ' if finding.minimal else ''}failing case:",
        block(describe.case_text(evidence.case)),
    ]
    paragraphs.append(
        "\n".join(f"- **{label}:** {inline(value)}" for label, value in describe.facts(finding))
    )
    if finding.matters:
        paragraphs.append(table(["With one change", "The case"], finding.matters.items()))
    if evidence.passing is not None:
        paragraphs += ["This one passes:", block(describe.case_text(evidence.passing))]
    return paragraphs


def _steps(finding: Finding, script: str) -> list[str]:
    files = " It reads files from the finding's folder, so attach that." if needs_files(script) else ""
    return [
        f"{describe.script_status(finding)} It exits 0 once the bug is fixed.{files}",
        block(script, "python"),
    ]


def _environment(finding: Finding) -> str:
    return f"- {inline(f'{finding.engine} {finding.version}')}\n- {inline(_system(finding))}"


def _system(finding: Finding) -> str:
    try:
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        name = platform.system()
    return f"{name} ({finding.platform or platform.platform()})"
