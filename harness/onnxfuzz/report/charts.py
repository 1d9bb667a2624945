"""The geometry of the page's line charts."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Chart(NamedTuple):
    """A line in a plot area of `PLOT_WIDTH` by `PLOT_HEIGHT`, whose vertical axis starts at zero."""

    title: str
    latest: str
    points: list[tuple[float, float]]
    ticks: list[tuple[float, str]]
    first_label: str
    last_label: str


PLOT_WIDTH, PLOT_HEIGHT = 300, 96


def draw_chart(
    title: str, latest: float, series: Sequence[tuple[float, float]], ends: tuple[str, str]
) -> Chart | None:
    """Lay out a chart. Return None if there is no line to draw."""
    series = [(x, y) for x, y in series if math.isfinite(x) and math.isfinite(y)]
    if len(series) < 2 or (peak := max(y for _, y in series)) <= 0 or series[-1][0] <= series[0][0]:
        return None
    magnitude = 10 ** math.floor(math.log10(peak))
    top = next(step * magnitude for step in (1, 2, 3, 4, 6, 8, 10) if step * magnitude >= peak)
    start, span = series[0][0], series[-1][0] - series[0][0]
    points = [
        (round((x - start) / span * PLOT_WIDTH, 1), round((1 - y / top) * PLOT_HEIGHT, 1)) for x, y in series
    ]
    ticks = [((1 - share) * PLOT_HEIGHT, compact(top * share)) for share in (0, 0.5, 1)]
    return Chart(title, f"{latest:,.0f}", points, ticks, *ends)


def compact(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"
