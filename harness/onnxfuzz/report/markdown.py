"""`report.md`: a finding under the headings of its upstream's bug template, ready to paste."""

import re
from typing import NamedTuple

from onnxfuzz import __version__
from onnxfuzz.report import describe, values
from onnxfuzz.report.listing import case_text
from onnxfuzz.report.markup import block, inline, link, table
from onnxfuzz.report.paths import without_paths
from onnxfuzz.report.repro import FILES, OPTIONS, needs_files
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.finding import Finding

Sections = list[tuple[str, list[str]]]
_ROWS = 8
_FRAMES = 12


class _Parts(NamedTuple):
    """The sections of a report. Each is a list of paragraphs."""

    problem: list[str]
    expected: list[str]
    steps: list[str]
    notes: list[str]


def bug_report(evidence: Evidence, script: str, record: Record | None = None) -> str:
    finding = evidence.finding
    outputs = [port.name for port in evidence.case.graph.outputs]
    account = describe.account(finding, record, evidence.defined, outputs)
    notes = _notes(finding, account, record)
    if evidence.related:
        notes += ["Related findings, which may be the same bug:"]
        notes += ["\n".join(f"- {inline(str(one))}" for one in evidence.related)]
    parts = _Parts(_problem(evidence, account), [inline(account.expected)], _steps(finding, script), notes)
    template = {"onnxruntime": _onnxruntime, "tvm": _tvm}.get(finding.engine.partition(":")[0], _general)
    paragraphs = [f"# {'[Bug] ' if finding.engine == 'tvm' else ''}{inline(account.title)}"]
    if finding.memory_error:
        paragraphs.append(f"> **Do not file this in public.** {describe.DISCLOSURE}")
    if finding.private:
        paragraphs.append("> **Private.** This report holds values and names from your own model.")
    for heading, body in template(finding, parts):
        paragraphs += [f"### {heading}", *body]
    return "\n\n".join([*paragraphs, f"Found by onnxfuzz {__version__} as `{finding.id}`."]) + "\n"


def private_report(evidence: Evidence) -> str:
    """Return the shareable report of a private finding.

    `evidence` must come from `privacy.door.shareable`.
    """
    finding = evidence.finding
    paragraphs = [f"# {inline(finding.title)}"]
    if finding.memory_error:
        paragraphs.append(f"> **Do not file this in public.** {describe.DISCLOSURE}")
    paragraphs += [
        describe.privacy(finding),
        "This model has the same operators and shapes, with other names and values. It does not fail.",
        block(case_text(evidence.case, options=False)),
        _environment(finding),
    ]
    return "\n\n".join([*paragraphs, f"Found by onnxfuzz {__version__} as `{finding.id}`."]) + "\n"


def _onnxruntime(finding: Finding, parts: _Parts) -> Sections:
    from_source = "dev" in finding.version or "+" in finding.version
    return [
        ("Describe the issue", parts.problem),
        ("To reproduce", [*parts.steps, *parts.notes]),
        ("Urgency", ["No deadline: it was found by fuzzing."]),
        ("Platform", ["Linux"]),
        ("OS Version", [inline(finding.platform)]),
        ("ONNX Runtime Installation", ["Built from Source" if from_source else "Released Package"]),
        ("ONNX Runtime Version or Commit ID", [inline(finding.version)]),
        ("ONNX Runtime API", ["Python"]),
        ("Architecture", ["ARM64" if "aarch64" in finding.platform else "X64"]),
        ("Execution Provider", [inline(finding.engine.partition(":")[2] or "Default CPU")]),
    ]


def _tvm(finding: Finding, parts: _Parts) -> Sections:
    return [
        ("Actual behavior", parts.problem),
        ("Expected behavior", parts.expected),
        ("Steps to reproduce", [*parts.steps, *parts.notes]),
        ("Environment", [_environment(finding)]),
        ("Triage", ["* needs-triage\n* frontend:onnx"]),
    ]


def _general(finding: Finding, parts: _Parts) -> Sections:
    return [
        ("What happens", parts.problem),
        ("Steps to reproduce", [*parts.steps, *parts.notes]),
        ("Environment", [_environment(finding)]),
    ]


def _problem(evidence: Evidence, account: describe.Account) -> list[str]:
    finding = evidence.finding
    paragraphs = [inline(account.opening), block(case_text(evidence.case, options=False))]
    if finding.crash is not None:
        paragraphs += _crash(finding)
    elif finding.kind == "mismatch" and (compared := _values(evidence)):
        paragraphs += compared
    elif finding.kind == "error" or "\n" in account.actual:
        phase = re.match(r"at (\w+): ", account.actual)
        paragraphs.append(f"The error{f' comes at {phase[1]} time' if phase else ' is'}:")
        paragraphs.append(block(account.actual[phase.end() if phase else 0 :]))
    else:
        paragraphs.append(f"**Actual:** {inline(account.actual)}")
        paragraphs.append(f"**Expected:** {inline(account.expected)}")
    if account.rule:
        paragraphs.append(f"**The rule:** {inline(account.rule)}")
    return paragraphs


def _values(evidence: Evidence) -> list[str]:
    """Show the expected and actual values of the first wrong output."""
    for tensor in values.compared(evidence):
        shown = values.table(tensor, _ROWS)
        name = "The output" if shown.name == "output" else f"Output {inline(shown.name)}"
        if shown.expected and shown.actual and shown.expected != shown.actual:
            return [f"{name} is {inline(shown.actual)}, and should be {inline(shown.expected)}."]
        if shown.wrong and shown.size == 1:
            (only,) = shown.elements
            return [f"{name} is {inline(only.actual)}, and should be {inline(only.expected)}."]
        if shown.wrong:
            cut = f"; {len(shown.elements)} are shown" if len(shown.elements) < shown.size else ""
            rows = [(one.place, one.actual, one.expected, "wrong" * one.wrong) for one in shown.elements]
            return [
                f"{name} is wrong in {shown.wrong} of its {shown.size} elements{cut}:",
                table(["Index", "Actual", "Expected", ""], rows),
            ]
    return []


def _crash(finding: Finding) -> list[str]:
    assert finding.crash is not None
    frames, said = finding.crash.backtrace, finding.crash.stderr[-2000:]
    paragraphs = [table(["Crash", ""], describe.anatomy(finding))]
    if said.strip():
        paragraphs += ["Standard error:", block(without_paths(said))]
    if frames:
        cut = f", the first {_FRAMES} of {len(frames)} frames" if len(frames) > _FRAMES else ""
        trace = block(without_paths("\n".join(frames[:_FRAMES])))
        paragraphs.append(f"<details><summary>Backtrace{cut}</summary>\n\n{trace}\n\n</details>")
    return paragraphs


def _steps(finding: Finding, script: str) -> list[str]:
    remarks = [describe.script_status(finding)]
    if OPTIONS in finding.repro_needs and finding.repro_fails:
        remarks.append("The default session options do not show it; a comment explains each that is set.")
    if FILES in finding.repro_needs or needs_files(script):
        remarks.append("It reads files from the finding's folder, so attach that.")
    return [" ".join(remarks), block(script, "python")]


def _notes(finding: Finding, account: describe.Account, record: Record | None) -> list[str]:
    rows = [("Releases affected", inline(account.releases)), ("Workaround", inline(account.workaround))]
    rows.append(
        (
            "Upstream",
            link(account.upstream) or ("no thread is known, so search before filing" if record else ""),
        )
    )
    rows += [(label, inline(value)) for label, value in describe.facts(finding)]
    if record and record.checker:
        rows.append(("ONNX's checker refuses this model", inline(record.checker)))
    if record and (review := record.review):
        rows.append(("Upstream's source", f"{inline(review.seen)} {link(review.source)}".strip()))
        rows.append(("The tracker", " ".join([inline(review.tracker), *map(link, review.threads)])))
    if finding.needs_arm:
        unproven = "it has not been ruled out, so run the script on a real Arm machine before filing"
        rows.append(("The emulator", inline(record.compared) if record and record.compared else unproven))
    return ["\n".join(f"- **{label}:** {value}" for label, value in rows if value)]


def _environment(finding: Finding) -> str:
    runtime = without_paths(f"{describe.runtime_name(finding.engine)} {finding.version}")
    return f"- {inline(runtime)}\n- {inline(finding.platform)}"
