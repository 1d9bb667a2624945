"""What the campaigns reached on each engine, and what they did not, arranged for the page."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from onnxfuzz.report.charts import Chart, draw_chart
from onnxfuzz.report.history import EngineRun, Point, Run
from onnxfuzz.report.numbers import duration

_RATE_POINTS = 24
"""The most points in a chart of speed.

Cases are counted in batches, so shorter intervals would only show noise.
"""


class Code(NamedTuple):
    """For each kernel, optimiser or division site, the number of parts reached and the total."""

    heading: str
    parts: dict[str, tuple[int, int]]

    @property
    def is_subset(self) -> bool:
        """Whether this group is a selection, such as the divisions that trap, so that the rest were not
        missed.
        """
        return self.heading not in ("kernels", "optimisers", "divisions")

    @property
    def totals(self) -> tuple[int, int]:
        return sum(n for n, _ in self.parts.values()), sum(n for _, n in self.parts.values())


class EngineReach(NamedTuple):
    engine: str
    version: str
    latest: list[Chart]
    history: list[Chart]
    code: list[Code]


def reaches(runs: Sequence[Run]) -> list[EngineReach]:
    """Return the coverage of each engine, starting with the engine of the latest campaign."""
    names = dict.fromkeys(name for run in reversed(runs) for name in run.parts())
    return [_reach(name, [(run, run.parts()[name]) for run in runs if name in run.parts()]) for name in names]


def _reach(engine: str, own: list[tuple[Run, EngineRun]]) -> EngineReach:
    version = own[-1][0].engines.get(engine, "")
    return EngineReach(
        engine,
        version,
        _latest_charts(own[-1][1].timeline),
        _history_charts(own),
        # Coverage of another release is of different code, so it is left out.
        _code([part for run, part in own if run.engines.get(engine, "") == version]),
    )


def _code(parts: list[EngineRun]) -> list[Code]:
    groups: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for part in parts:
        for heading, names in part.code.items():
            for name, counts in names.items():
                reached, total = [*counts, 0, 0][:2]
                groups[heading][name] = max(groups[heading].get(name, (0, 0)), (reached, total))
    return [Code(heading, dict(sorted(names.items()))) for heading, names in groups.items()]


def _latest_charts(timeline: list[Point]) -> list[Chart]:
    if len(timeline) < 2:
        return []
    first, last = timeline[0], timeline[-1]
    ends = duration(first["seconds"]), duration(last["seconds"])
    blocks = [(point["seconds"], point["blocks"]) for point in timeline]
    features = [(point["seconds"], point["features"]) for point in timeline]
    rates = [
        (b["seconds"], (b["cases"] - a["cases"]) / (b["seconds"] - a["seconds"]))
        for a, b in pairwise(timeline[:: len(timeline) // _RATE_POINTS + 1])
        if b["seconds"] > a["seconds"]
    ]
    charts = [
        draw_chart("Native blocks reached", last["blocks"], blocks, ends),
        draw_chart("Features judged", last["features"], features, ends),
        draw_chart("Cases per second", last["cases"] / (last["seconds"] or 1), rates, ends),
    ]
    return [chart for chart in charts if chart]


def _history_charts(own: list[tuple[Run, EngineRun]]) -> list[Chart]:
    finals = [part.timeline[-1] for _, part in own if part.timeline]
    if len(finals) < 3:
        return []
    series = {
        "Native blocks reached": [point["blocks"] for point in finals],
        "Features judged": [point["features"] for point in finals],
        "Cases": [point["cases"] for point in finals],
    }
    ends = own[0][0].started[:10], own[-1][0].started[:10]
    charts = [draw_chart(title, ys[-1], list(enumerate(ys)), ends) for title, ys in series.items()]
    return [chart for chart in charts if chart]
