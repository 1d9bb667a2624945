"""A finding in words, for every kind of report. The text is raw: each report escapes it in its own way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onnxfuzz.case.text import printable, shortened
from onnxfuzz.triage.finding import Finding

if TYPE_CHECKING:
    from onnxfuzz.case.model import Array, Case, Node

Rows = list[tuple[str, str]]

DISCLOSURE = (
    "This is a memory error, and may be a security matter. Report it privately, as the project's security "
    "policy asks, and not in a public issue."
)


def expected(finding: Finding, defined: bool) -> str:
    if worst := finding.worst:
        value = worst.low if worst.low == worst.high else f"from {worst.low} to {worst.high}"
        return f"Output {worst.output} at index {list(worst.index)} should be {value}."
    if finding.kind == "mismatch":
        return "The outputs that the specification defines, and the inputs left as they were."
    if defined or finding.kind == "error":
        return "The model is valid and its result is defined, so it runs and returns that result."
    return "A result or a clean error. The process stays alive and answers."


def actual(finding: Finding) -> str:
    if worst := finding.worst:
        others = f" In all, {worst.wrong} of its elements are out of bounds." if worst.wrong > 1 else ""
        return f"Output {worst.output} at index {list(worst.index)} is {worst.actual}.{others}"
    return finding.detail


def facts(finding: Finding) -> Rows:
    tries = f"{finding.reproduced} of {finding.attempts} times in a fresh process"
    rows = [
        ("Needs", "; ".join(finding.needs)),
        ("Fails with", ", ".join(finding.dtypes)),
        ("First wrong node", finding.node),
        ("Optimiser at fault", finding.optimiser),
        ("Special value", finding.special),
        ("Nearest passing case", finding.nearest_passing),
        ("Reproduces", tries + (" (flaky)" if finding.flaky else "")),
        ("Minimal", "" if finding.minimal else "no: the minimiser was stopped early"),
        ("Sanitizer", "found under AddressSanitizer" if finding.asan else ""),
        ("Other engines", ", ".join(f"{e}: {v}" for e, v in finding.engines.items() if e != finding.engine)),
    ]
    return [row for row in rows if row[1]]


def anatomy(finding: Finding) -> Rows:
    crash = finding.crash
    if crash is None:
        return []
    rows = [
        ("Signal", f"{crash.signal} ({crash.code})" if crash.code else crash.signal),
        ("Phase", crash.phase),
        ("Division", crash.division),
        ("Reason", crash.reason),
        ("Where", f"{crash.module}+{crash.offset:#x}" if crash.module else ""),
        ("Instruction", crash.instruction),
        ("Source", crash.source),
    ]
    return [row for row in rows if row[1]]


def script_status(finding: Finding) -> str:
    return {
        True: "The script was run in a fresh process, and failed as described.",
        False: "The script passed in a fresh process: the failure depends on more than it shows.",
        None: "The script could not be confirmed in a fresh process.",
    }[finding.repro_fails]


def tensor_text(value: Array, limit: int = 8) -> str:
    items = ", ".join(str(item) for item in value.flat[:limit]) + (", ..." if value.size > limit else "")
    return f"{value.dtype.name}{list(value.shape)} = {{{items}}}"


def attribute_text(value: Any) -> str:
    if hasattr(value, "dtype") and hasattr(value, "flat"):
        return tensor_text(value, 4) if value.ndim else str(value)
    if hasattr(value, "proto"):
        return "..."
    if isinstance(value, tuple):
        return f"[{', '.join(map(attribute_text, value))}]"
    return f"{value:.8g}" if isinstance(value, float) else str(value)


def node_text(node: Node) -> str:
    attrs = ", ".join(f"{name}={attribute_text(value)}" for name, value in node.attrs.items())
    inputs, outputs = (", ".join(name or "_" for name in names) for names in (node.inputs, node.outputs))
    return f"{outputs} = {node.op}{f'<{attrs}>' if attrs else ''}({inputs})"


def case_text(case: Case, limit: int = 40) -> str:
    """A line for each tensor and node, safe to print."""
    graph, options = case.graph, case.options
    lines = []
    for port, feed in zip(graph.inputs, case.feeds, strict=True):
        declared = "" if port.shape in (feed.shape, None) else f"  # declared as {list(port.shape or ())}"
        lines.append(f"input {port.name}: {tensor_text(feed)}{declared}")
    lines += [f"const {name}: {tensor_text(value)}" for name, value in list(graph.constants.items())[:limit]]
    lines += [node_text(node) for node in graph.nodes[:limit]]
    if len(graph.nodes) > limit:
        lines.append(f"... and {len(graph.nodes) - limit} more nodes")
    lines.append(f"return {', '.join(port.name for port in graph.outputs)}")
    settings = [f"opset {graph.opset}", f"optimiser {'on' if options.optimise else 'off'}"]
    settings += [f"{name} off" for name in options.disabled]
    settings += [f"{n} {unit}" for n, unit in ((options.threads, "threads"), (options.runs, "runs")) if n > 1]
    return "\n".join(shortened(printable(line), 240) for line in [*lines, f"# {', '.join(settings)}"])


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
