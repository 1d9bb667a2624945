"""The index of the published bugs: those to file first, then each runtime's bugs by rank."""

from collections.abc import Iterable, Sequence
from enum import Enum

from onnxfuzz.engines import registry
from onnxfuzz.report.markup import inline
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.rank import EXPORTERS, NO_EXPORTER, BugRank

_INTRODUCTION = """\
# Bugs found upstream

Each link leads to a report that is ready to file, with a script that needs only the runtime, NumPy and ONNX.
None has been filed by this project. The reports and this page are rendered from the records in
`harness/onnxfuzz/catalogue/` by `make catalogue`."""
_FIRST = """\
These come from the top of the ranking below, with a preference for onnxruntime, and have no upstream thread.
For each, upstream's source was read and its tracker was searched. Both were stored copies, which may be older
than the release that fails, so search the live tracker before filing. Each report says what the source shows.
Memory errors are not on this list: disclose them privately to the runtime's maintainers."""
_METHOD = """\
Bugs are ranked by whether a mainstream exporter can write the trigger, and then by how wrong the result is. A
trigger is common if an exporter writes it for everyday models and ordinary inputs show the bug. It is rare if
it needs an unusual layer, option or input, such as an empty batch. A bug is minor if no exporter would write
its trigger, if the specification may allow the behaviour, or if it is a small error with a rare trigger.

The ranks are model-labelled from each bug's case, without running the exporters. Whether a finding breaks the
specification and which findings share a cause are model-labelled too; no upstream maintainer has confirmed
them, except in the linked threads. A range of releases runs from the oldest that was tried and fails. A
single release means that no other was tried. Where no thread is linked, none is known to us; the trackers
were not searched for every bug, so search before filing."""


class Section(Enum):
    """The parts of a runtime's list, in their order."""

    COMMON = "Common triggers"
    MEMORY = "Memory errors, for private disclosure"
    RARE = "Rare triggers"
    MINOR = "Minor"


class Effect(Enum):
    """The effect of a bug on a user, the worst first. A wrong result is the worst, because it is silent."""

    WRONG = "Wrong result"
    CRASH = "Crash or hang"
    REFUSAL = "Error"
    INEXACT = "Small error"


def section(record: Record) -> Section:
    if record.finding.memory_error:
        return Section.MEMORY
    if record.minor:
        return Section.MINOR
    return Section.COMMON if _rank(record).common else Section.RARE


def effect(record: Record) -> Effect:
    if record.finding.kind == "mismatch":
        return Effect.INEXACT if _rank(record).error == "small" else Effect.WRONG
    return Effect.REFUSAL if record.finding.kind == "error" else Effect.CRASH


def ranked(records: Iterable[Record]) -> list[Record]:
    """Sort the most harmful bugs first.

    A tie goes to the bug with fewer conditions, since it affects more models.
    """

    def order(record: Record) -> tuple[object, ...]:
        finding, rank = record.finding, _rank(record)
        return (
            list(Section).index(section(record)),
            (not rank.common, rank.exporter == NO_EXPORTER),
            list(Effect).index(effect(record)),
            record.review.place if record.review else float("inf"),
            (bool(finding.special), "float32" not in finding.dtypes),
            len(finding.cause.trigger) if finding.cause else 0,
            record.name,
        )

    return sorted(records, key=order)


def file_first(records: Iterable[Record]) -> list[Record]:
    places = [(record.review.place, record) for record in records if record.review]
    return [record for _, record in sorted(places, key=lambda pair: pair[0])]


def report_link(record: Record) -> str:
    """The path of a bug's report, from the folder of the index."""
    return f"{record.folder}/{record.name}/report.md"


def index(published: Sequence[Record]) -> str:
    engines = sorted({record.finding.engine for record in published}, key=_place)
    own = {engine: ranked(one for one in published if one.finding.engine == engine) for engine in engines}
    paragraphs = [_INTRODUCTION]
    if first := file_first(published):
        header = ["", "Bug", "Runtime", "Effect", "Exporter", "Cause", "Tracker"]
        paragraphs += [f"## The {len(first)} to file first", _FIRST, _table(header, map(_first_row, first))]
    counts = [_count(f"[{engine}](#{_anchor(engine)})", own[engine]) for engine in engines]
    header = ["Runtime", "Bugs", "With a common trigger", "With an upstream thread", "Minor bugs besides"]
    paragraphs += ["## All bugs", _table(header, [*counts, _count("All", published)]), _METHOD]
    header = ["Bug", "Effect", "Exporter", "Releases affected", "Upstream"]
    for engine in engines:
        paragraphs.append(f"## {engine}")
        for part in Section:
            if rows := [_row(record) for record in own[engine] if section(record) is part]:
                paragraphs += [f"### {part.value}", _table(header, rows)]
    return "\n\n".join(paragraphs) + "\n"


def _rank(record: Record) -> BugRank:
    assert record.rank is not None, f"{record.name} has no rank"
    return record.rank


def _place(engine: str) -> tuple[int, str]:
    return registry.FAMILIES.index(engine.partition(":")[0]), engine


def _count(label: str, members: Sequence[Record]) -> list[str]:
    major = [record for record in members if not record.minor]
    common = sum(_rank(record).common for record in major)
    threads = sum(bool(record.link) for record in major)
    return [label, *map(str, (len(major), common, threads, len(members) - len(major)))]


def _first_row(record: Record) -> list[str]:
    review = record.review
    assert review is not None
    source = f" See [{review.source.rpartition('/')[2]}]({review.source})." if review.source else ""
    return [
        str(review.place),
        _title(record),
        record.finding.engine,
        effect(record).value,
        _exporter(record),
        inline(record.explanation) + source,
        " ".join([inline(review.tracker), *map(_thread, review.threads)]),
    ]


def _row(record: Record) -> list[str]:
    what = effect(record).value + ", if the specification forbids it" * _rank(record).doubtful
    releases = inline(record.releases or record.finding.version)
    return [_title(record), what, _exporter(record), releases, record.link and _thread(record.link)]


def _title(record: Record) -> str:
    return f"[{inline(record.title)}]({report_link(record)})"


def _exporter(record: Record) -> str:
    return EXPORTERS.get(_rank(record).exporter, "None")


def _thread(address: str) -> str:
    return f"[#{address.rstrip('/').rpartition('/')[2]}]({address})"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table. The cells are Markdown already, so only `|` is escaped in them."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _anchor(engine: str) -> str:
    return "".join(c for c in engine.lower() if c.isalnum() or c in "-_")
