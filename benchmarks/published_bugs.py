"""Whether `check` names each published bug when its case is a part of a larger model, and names no other."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from onnxfuzz.case.model import Case, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.survey import survey
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.published import bugs_met

_MORE_NODES = 20
"""This many extra nodes make a model too large to be looked up whole, so its nodes have to be matched."""


def enlarged(case: Case) -> Case:
    graph, x = case.graph, np.array([0.5, -1], np.float32)
    chain = [Node("Sin", (f"more{i}",), (f"more{i + 1}",), {}) for i in range(_MORE_NODES)]
    first, last = (Port(f"more{i}", x.dtype, x.shape) for i in (0, _MORE_NODES))
    inputs, outputs = (*graph.inputs, first), (*graph.outputs, last)
    graph = replace(graph, nodes=(*chain, *graph.nodes), inputs=inputs, outputs=outputs, serialised=None)
    return Case(graph, (*case.feeds, x), case.options, tuple((*run, x) for run in case.earlier))


@click.command()
@click.option("--every", default=1, help="Take only one bug in so many.")
def main(every: int) -> None:
    counts: Counter[str] = Counter()
    with Engine("onnxruntime") as engine:
        public = [one for one in records(engine.name) if not one.private and one.finding.kind != "hang"]
        for record in public[::every]:
            if (case := record.case(Path("reports"))) is None:
                continue
            engine.refresh()
            found = survey(engine, case := enlarged(case))
            if not found.verdict.is_finding:
                counts["does not fail here"] += 1
                continue
            names = [met.record.name for met in bugs_met(engine, case, found.verdict, found.wrong)]
            counts["named" if record.name in names else "missed"] += 1
            counts["with another bug"] += bool(set(names) - {record.name})
            if names != [record.name]:
                print(f"{record.name}: {names}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
