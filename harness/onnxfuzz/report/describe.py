"""The sentences that describe a finding, shared by every kind of report.

The text is not escaped here, because each kind of report has its own escaping. `onnxfuzz list` uses this
module and must start quickly, so it does not import NumPy.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from onnxfuzz.oracle.verdict import Worst
from onnxfuzz.report.numbers import allowed
from onnxfuzz.report.paths import without_paths
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.cause import OPTIMISER, Claim, Kind, listed
from onnxfuzz.triage.finding import Finding

Rows = list[tuple[str, str]]

DISCLOSURE = (
    "This is a memory error, and may be a security matter. Report it privately, as the project's security "
    "policy asks, and not in a public issue."
)
WITHHELD = "A memory error; its details are withheld"
_TITLE_LENGTH = 120
_WRONG = {
    "wrong value": "returns a wrong value",
    "wrong shape": "returns a wrong shape",
    "wrong dtype": "returns a wrong type",
    "unwritten output": "returns uninitialised memory",
    "input overwritten": "overwrites an input",
}
_VERDICTS = {
    "ok": "is right",
    "mismatch": "is wrong too",
    "crash": "crashes",
    "div-signal": "crashes",
    "hang": "hangs",
    "error": "raises an error",
    "rejected": "refuses it cleanly",
    "unsupported": "does not support it",
    "unchecked": "runs it",
}
_NOT_THE_PROVIDER = "it was found on another provider, but the CPU provider alone fails in the same way"


class Account(NamedTuple):
    """The opening statements of a report. A part that is not known is empty."""

    title: str
    opening: str
    """What goes wrong, when, and why that is wrong."""
    actual: str
    expected: str
    rule: str
    releases: str
    workaround: str
    upstream: str


def account(finding: Finding, record: Record | None, defined: bool, outputs: Sequence[str] = ()) -> Account:
    """Describe a finding.

    `defined` says whether the case has a defined result, and `outputs` are the names of the graph's outputs.
    """
    worst = finding.worst
    name = "" if worst is None else _element_name(worst, outputs)
    if record and record.releases not in ("", finding.version):
        releases = record.releases
    else:
        releases = finding.version and f"{finding.version}; no other release was tried"
    words = Account(
        title(finding, record),
        " ".join(filter(None, [*_what_and_when(finding, record), _why_wrong(finding, defined)])),
        _actual(finding, name),
        _expected(finding, name, defined),
        _rule(finding, defined),
        releases,
        workaround_of(finding),
        "",
    )
    return Account(*map(without_paths, words))._replace(upstream=record.link if record else "")


def title(finding: Finding, record: Record | None = None) -> str:
    """Return the title of the published bug, or else build one from the finding's cause."""
    if record or finding.cause is None:
        return record.title if record else finding.title
    site, claims = finding.cause.site, _conditions(finding)
    if finding.kind == "mismatch":
        # Leave out that an operand is fed. Constants are often folded by other code, so that condition does
        # not explain a wrong value.
        claims = [claim for claim in claims if claim.kind != Kind.FED]
    general = [claim.clause for claim in claims if claim.general]
    clauses = (general or [claim.clause for claim in claims])[:2]
    ops = [op.rpartition(".")[2] for op in site.ops or finding.ops]
    subject = " with ".join(site.passes) or (ops[0] if len(ops) == 1 else f"A graph of {listed(ops)}")
    if not site.passes and len(ops) == 1:
        own = re.escape(f"the {subject}")
        clauses = [re.sub(rf"^(?:the )?(input(?: \S+)?) of {own}\b", r"its \1", clause) for clause in clauses]
        clauses = [re.sub(rf"^{own}\b", "it", clause) for clause in clauses]
    subject = subject.replace("AnyOperator", "Any operator").replace("InFunction", " in a local function")
    does = _does(finding)
    said = f"{subject} makes a graph that {does}" if site.passes else f"{subject} {does}"
    if len(said) + sum(map(len, clauses)) > _TITLE_LENGTH:
        clauses = clauses[:1]
    if clauses:
        return f"{said} {'when' if general else 'in a case where'} {listed(clauses)}"
    if any(condition.kind == Kind.INVALID for condition in finding.cause.trigger):
        return f"{said} on an invalid model ({finding.cause.trigger[0].name})"
    if (worst := finding.worst) and not site.passes and finding.symptom == "wrong value":
        return f"{subject} returns {worst.actual}, expected {allowed(worst.low, worst.high)}"
    return said


def _conditions(finding: Finding) -> list[Claim]:
    return [claim for claim in finding.claims if claim.kind != OPTIMISER]


def _only_when(finding: Finding) -> str:
    return listed([claim.clause for claim in _conditions(finding) if claim.general])


def _does(finding: Finding) -> str:
    crash = finding.crash
    if finding.kind == "hang":
        return "hangs"
    if finding.kind == "error":
        return "fails with an error"
    if crash is None:
        return _WRONG.get(finding.symptom, "returns a wrong result")
    if crash.signal == "memory":
        return "runs out of memory"
    if crash.signal == "exit":
        return "ends the process"
    return f"kills the process with {crash.signal}"


def _what_and_when(finding: Finding, record: Record | None) -> list[str]:
    runtime = f"{runtime_name(finding.engine)} {finding.version}".strip()
    silently = ", with no error" if finding.kind == "mismatch" else ""
    if record:
        return [record.explanation, f"On the model below, {runtime} {_does(finding)}{silently}."]
    when = f" It does so when {_only_when(finding)}." if _only_when(finding) else ""
    tested = any(claim.kind == OPTIMISER for claim in finding.claims)
    blame = f"The model passes with the optimiser {listed(optimisers(finding))} disabled." if tested else ""
    return [f"On the model below, {runtime} {_does(finding)}{silently}.{when}", blame]


def _why_wrong(finding: Finding, defined: bool) -> str:
    if finding.kind == "mismatch":
        if optimisers(finding):
            return "An optimiser must not change what a model computes."
        return "A run must leave its inputs as they were." if "input" in finding.symptom else ""
    if defined or finding.kind == "error":
        return "The model is valid, so it should run."
    return "No result is defined for it, so an error would be fine, but a crash or a hang is not."


def _element_name(worst: Worst, outputs: Sequence[str]) -> str:
    output = f"Output {outputs[worst.output] if worst.output < len(outputs) else worst.output}"
    return (
        f"{output}{list(worst.index)}"
        if worst.index and outputs
        else (f"{output} at {list(worst.index)}" if worst.index else output)
    )


def _actual(finding: Finding, name: str) -> str:
    if worst := finding.worst:
        others = f" In all, {worst.wrong} of its elements are wrong." if worst.wrong > 1 else ""
        return f"{name} is {worst.actual}.{others}"
    return finding.detail


def _expected(finding: Finding, name: str, defined: bool) -> str:
    if worst := finding.worst:
        return f"{name} should be {allowed(worst.low, worst.high)}."
    if finding.kind == "mismatch":
        return "The outputs that the specification defines, and the inputs left as they were."
    if defined or finding.kind == "error":
        return "The model runs and returns its result."
    return "A result or an error that the caller can catch."


def _rule(finding: Finding, defined: bool) -> str:
    """Return the specification's rule to quote. It is left out when a valid model merely fails to run."""
    return finding.rule if finding.kind == "mismatch" or not defined else ""


def workaround_of(finding: Finding) -> str:
    """Describe the workarounds. Each was tried on the minimal case, and made it pass."""
    ways = [claim.workaround for claim in finding.claims if claim.kind == OPTIMISER]
    if not ways and finding.matters.get("optimiser off") == "passes":
        ways.append("turn graph optimisation off")
    claims = sorted(_conditions(finding), key=lambda claim: (claim.kind != Kind.OPSET, not claim.general))
    ways += [claim.workaround for claim in claims if claim.workaround][:1]
    said = ", or ".join(ways)
    return said and f"{said[0].upper()}{said[1:]}."


def optimisers(finding: Finding) -> list[str]:
    return (
        list(finding.cause.site.passes)
        if finding.cause
        else finding.optimiser.split("+") * bool(finding.optimiser)
    )


def runtime_name(engine: str) -> str:
    """Return the runtime's name for a report. A graph tool is named after its module."""
    if engine.startswith("rewrite:"):
        return engine.split(":")[1]
    return "onnx.reference" if engine == "reference" else engine


def facts(finding: Finding) -> Rows:
    """Return what further experiments showed, as labelled rows."""
    observed = "; ".join(claim.clause for claim in _conditions(finding) if not claim.general)
    changes = {
        effect: [_change(change) for change, result in finding.matters.items() if result == effect]
        for effect in ("passes", "fails too")
    }
    others = [
        f"{runtime_name(engine.partition('==')[0])} {finding.releases.get(engine, '')}".strip()
        + f" {_VERDICTS.get(verdict, verdict)}"
        for engine, verdict in finding.engines.items()
        if engine != finding.engine
    ]
    rows = [
        ("Source", finding.location.words() if finding.location else ""),
        ("Fails only when", _only_when(finding)),
        ("This model passes if any one of these is changed", observed),
        ("Types that fail", ", ".join(finding.dtypes) if len(finding.dtypes) > 1 else ""),
        ("First wrong node", finding.node if len(finding.ops) > 1 and finding.kind == "mismatch" else ""),
        ("Passes with", "; ".join(changes["passes"])),
        ("Still fails with", "; ".join(change for change in changes["fails too"] if " as a" not in change)),
        ("Processor", _processor(finding)),
        ("Provider", _NOT_THE_PROVIDER * finding.on_the_cpu),
        ("Not every time", f"it failed in {finding.reproduced} of {finding.attempts} runs" * finding.flaky),
        ("Private", privacy(finding)),
        ("Not minimal", "" if finding.minimal else "a smaller model may fail too"),
        ("Sanitizer", "found under AddressSanitizer" if finding.asan else ""),
        ("Other runtimes", "; ".join(others)),
    ]
    return [(label, without_paths(value)) for label, value in rows if value]


def _processor(finding: Finding) -> str:
    if finding.needs_arm:
        return (
            f"it needs Arm, and x86-64 does not fail in this way. It was seen with {finding.cpu.upper()} "
            "under the emulator qemu, and the script needs no change for a real Arm machine"
        )
    return finding.cpu and f"it needs the kernels for {finding.cpu.upper()}"


def _change(change: str) -> str:
    change = re.sub(r"^optimiser (on|off)$", r"graph optimisation \1", change)
    return re.sub(r" fed$", " as a graph input", re.sub(r" constant$", " as an initializer", change))


def anatomy(finding: Finding) -> Rows:
    crash = finding.crash
    if crash is None:
        return []
    rows = [
        ("Signal", f"{crash.signal} ({crash.code})" if crash.code else crash.signal),
        ("Phase", crash.phase),
        ("Division", crash.division),
        ("Reason", crash.reason),
        ("In", crash.site),
        ("Where", f"{crash.module}+{crash.offset:#x}" if crash.module else ""),
        ("Instruction", crash.instruction),
        ("Source", "" if finding.location else crash.source),
    ]
    return [(label, without_paths(value)) for label, value in rows if value]


def privacy(finding: Finding) -> str:
    """Say where the case of a private finding is kept. Return "" for any other finding."""
    return finding.private * (
        "It failed only with a private model's own values or names. The failing case, its reproducer and "
        f"the full report are in `private/{finding.id}` of the reports folder, which is not to be shared."
    )


def script_status(finding: Finding) -> str:
    return {
        True: "This script fails as described, and exits 0 once the bug is fixed.",
        False: "This script passed when it was tried: the failure depends on more than it shows.",
        None: "This script could not be tried.",
    }[finding.repro_fails]
