"""An engine's conformance table, and the file in the reports folder that keeps it."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from onnxfuzz.case.documents import build, document_text, read_document
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import is_ours, require_folders, require_ours

FORMAT = 1
Conformity = Literal["right", "wrong", "unsupported", "untested"]
RESULTS: tuple[Conformity, ...] = get_args(Conformity)


@dataclass(frozen=True)
class Cell:
    """What the sweep has shown of one operator on one dtype."""

    op: str
    dtype: str
    result: Conformity
    opsets: tuple[int, ...] = ()
    """The opsets at which a case was judged. Each stands for one version of the operator."""
    cases: int = 0
    """The cases that were judged here, as right or as wrong."""
    findings: tuple[str, ...] = ()
    note: str = ""
    """Why it is unsupported or untested, or why it is wrong without a finding. It may quote the engine."""


@dataclass(frozen=True)
class ConformanceTable:
    engine: str
    """The engine as it was given to `--engine`."""
    version: str
    started: str
    seconds: float
    complete: bool
    """Whether the sweep finished and every failure was triaged."""
    cells: list[Cell] = field(default_factory=list)

    def counts(self) -> Counter[Conformity]:
        return Counter(cell.result for cell in self.cells)


def table_path(reports: Path, name: str) -> Path:
    """Return the path of an engine's table. Raises `BadInput` if a user's file is at that path."""
    path = reports / "conformance" / f"{name}.json"
    require_folders(reports, path.parent)
    require_ours(path)
    return path


def write_table(path: Path, table: ConformanceTable) -> None:
    """Store a table.

    After a partial sweep, the other stored cells are kept if they are of the same release.
    """
    require_ours(path)
    if path.exists() and (old := _read(path)).version == table.version and old.engine == table.engine:
        cells = {(cell.op, cell.dtype): cell for cell in (*old.cells, *table.cells)}
        complete = table.complete and (old.complete or len(cells) == len(table.cells))
        table = replace(table, cells=list(cells.values()), complete=complete)
    write_atomic(path, document_text(FORMAT, {"conformance": asdict(table)}, None))


def read_tables(reports: Path, problems: dict[Path, BadInput]) -> list[ConformanceTable]:
    """Return the stored table of each engine. A file that cannot be read is added to `problems`."""
    tables = []
    for path in filter(is_ours, sorted(reports.glob("conformance/*.json"))):
        try:
            tables.append(_read(path))
        except BadInput as error:
            problems[path] = error
    return tables


def _read(path: Path) -> ConformanceTable:
    return build(ConformanceTable, read_document(path, FORMAT).get("conformance"), path)
