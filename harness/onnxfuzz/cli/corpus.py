"""The `corpus` commands: add, prune, merge and export."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfuzz.cli.options import corpus_option, engine_option, json_option

if TYPE_CHECKING:
    from onnxfuzz.errors import BadInput


@click.group("corpus")
def corpus_command() -> None:
    """Add to, prune, merge or export the corpus."""


@corpus_command.command("add")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@corpus_option
@json_option
def add(paths: tuple[str, ...], corpus: Path, as_json: bool) -> None:
    """Add models as seeds, with their names and values replaced. A PATH is anything that `check` takes."""
    from onnxfuzz.campaign.corpus import MAX_CASE_BYTES, put
    from onnxfuzz.campaign.targets import target_of
    from onnxfuzz.case.codec import encode
    from onnxfuzz.cli.output import FileOutcomes
    from onnxfuzz.errors import BadInput
    from onnxfuzz.privacy.disguise import disguised
    from onnxfuzz.triage.ingest import Generated, each_case

    tally, added = FileOutcomes(), 0
    for loaded in each_case(paths, tally.problem):
        case = loaded.case if isinstance(loaded, Generated) else disguised(loaded.case)
        graph = case.graph
        # Serialise the graph again. The user's file may give inputs initializers, and a stored case would
        # read those as its feeds.
        graph.serialised = None
        data = encode(case)
        if len(data) > MAX_CASE_BYTES:
            tally.problem(
                BadInput(
                    f"{loaded.label}: a seed may have {MAX_CASE_BYTES:,} bytes, and this has {len(data):,}"
                )
            )
            continue
        tally.tested += 1
        added += put(corpus / "seeds" / target_of([node.key for node in graph.nodes]), data, ".onnx")
    _done({"added": added, "present": tally.tested - added}, {}, as_json)
    raise SystemExit(tally.exit_code)


@corpus_command.command("prune")
@engine_option
@corpus_option
@json_option
def prune(engines: tuple[str, ...], corpus: Path, as_json: bool) -> None:
    """Remove the entries that add no coverage. Seeds are kept."""
    from onnxfuzz.campaign import replay

    result = replay.prune(corpus, engines)
    _done({"kept": result.kept, "removed": len(result.removed)}, result.problems, as_json)


@corpus_command.command("merge")
@click.argument(
    "sources", nargs=-1, required=True, metavar="DIR...", type=click.Path(exists=True, path_type=Path)
)
@corpus_option
@json_option
def merge(sources: tuple[Path, ...], corpus: Path, as_json: bool) -> None:
    """Copy in the cases of other corpora, without duplicates."""
    from onnxfuzz.campaign.corpus import merge

    problems: dict[Path, BadInput] = {}
    _done({"added": merge(corpus, sources, problems)}, problems, as_json)


@corpus_command.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@corpus_option
@json_option
def export(folder: Path, corpus: Path, as_json: bool) -> None:
    """Write each case as an ONNX test folder: its model and its inputs."""
    from onnxfuzz.campaign.corpus import export
    from onnxfuzz.errors import BadInput

    problems: dict[Path, BadInput] = {}
    exported = export(corpus, folder, problems)
    if not exported and not problems:
        raise BadInput(f"the corpus {corpus} is empty")
    _done({"exported": exported}, problems, as_json)


def _done(counts: dict[str, int], problems: dict[Path, BadInput], as_json: bool) -> None:
    from onnxfuzz.cli.output import print_json, warn
    from onnxfuzz.errors import NewerFormat

    for path, problem in problems.items():
        warn(f"{path}: {problem}")
    if as_json:
        print_json(counts)
    else:
        click.echo(", ".join(f"{count:,} {word}" for word, count in counts.items()))
    if any(isinstance(problem, NewerFormat) for problem in problems.values()):
        raise SystemExit(2)
