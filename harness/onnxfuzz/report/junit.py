"""A night as JUnit XML: a test for each engine's campaign, each finding and each regression case."""

from collections.abc import Sequence
from xml.etree import ElementTree as xml

from onnxfuzz.case.text import printable
from onnxfuzz.report.nightly import Night, fails_night, public_words
from onnxfuzz.report.paths import without_paths
from onnxfuzz.triage.stored import Stored


def junit(night: Night, findings: Sequence[Stored], fail_on: str, disclose: bool = False) -> str:
    """Return the night as JUnit XML. It has a failure or an error exactly when the exit code is not 0."""
    suite = xml.Element(
        "testsuite", name="onnxfuzz", timestamp=night.started[:19], time=f"{night.seconds:.1f}"
    )
    for error in night.errors:
        _test(suite, "campaign", error.partition("\n")[0][:100], "error", error)
    if night.cases:
        _test(suite, "campaign", f"fuzz {', '.join(night.engines)}")
    for stored in findings:
        finding = stored.finding
        outcome = "failure" if fails_night(stored, fail_on) else "" if stored.state == "fixed" else "skipped"
        title, detail = public_words(stored, disclose)
        message = f"{stored.state}: {detail}\n{stored.path}"
        _test(suite, finding.engine, f"{finding.id} {title}", outcome, message)
    for replay in night.regressions:
        # The findings behind a failing regression case have their own tests, above.
        why = f"fails as {', '.join(replay.causes)}" if replay.causes else replay.verdict or "no time"
        passed = not replay.causes and replay.verdict in ("ok", "rejected", "unchecked")
        _test(suite, f"regressions.{replay.engine}", replay.name, "" if passed else "skipped", why)
    counts = {"tests": str(len(suite))}
    for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        counts[key] = str(len(suite.findall(f"testcase/{tag}")))
    suite.attrib.update(counts)
    root = xml.Element("testsuites", counts)
    root.append(suite)
    xml.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml.tostring(root, encoding="unicode")}\n'


def _test(suite: xml.Element, group: str, name: str, outcome: str = "", message: str = "") -> None:
    """Add a test case. XML cannot hold control characters, even escaped, so they are spelled out."""
    test = xml.SubElement(suite, "testcase", classname=printable(f"onnxfuzz.{group}"), name=printable(name))
    if outcome:
        said = printable(without_paths(message), keep="\n")
        xml.SubElement(test, outcome, message=said.partition("\n")[0]).text = said
