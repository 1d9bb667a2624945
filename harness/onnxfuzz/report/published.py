"""The published bugs that a model meets, as `check` gives them."""

from dataclasses import dataclass
from typing import Literal

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.survey import Survey
from onnxfuzz.oracle.verdict import Culprit
from onnxfuzz.report.describe import WITHHELD, workaround_of
from onnxfuzz.triage.published import Met, bugs_met


@dataclass(frozen=True)
class PublishedBug:
    name: str
    title: str
    link: str
    """The upstream thread, or "" if none is known."""
    node: Culprit
    workaround: str
    values: Literal["own", "other"]
    """Whether the node failed on the operands that it has in the model, or only on other values."""

    def lines(self) -> list[str]:
        """Return the lines to print.

        They hold text from the model, so the caller must make them printable.
        """
        shown = "with your values" if self.values == "own" else "with other values, but not with yours"
        lines = [f"Published bug {self.name}: {self.title}", f"  It shows at {self.node} {shown}."]
        lines += [f"  Workaround: {self.workaround}"] if self.workaround else []
        lines += [f"  Upstream: {self.link}"] if self.link else []
        return lines


def published_bugs(engine: Engine, case: Case, surveyed: Survey) -> list[PublishedBug]:
    return list(map(_described, bugs_met(engine, case, surveyed.verdict, surveyed.wrong)))


def _described(met: Met) -> PublishedBug:
    record, node, own_values = met
    if record.private:  # The name, title and workaround of a private bug would each reveal its trigger.
        return PublishedBug(record.finding.id, WITHHELD, "", node, "", "own")
    workaround = workaround_of(record.finding)
    return PublishedBug(
        record.name, record.title, record.link, node, workaround, "own" if own_values else "other"
    )
