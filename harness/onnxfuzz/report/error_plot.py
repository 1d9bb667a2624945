"""The geometry of the plot of errors along a graph. Positions are percentages from the top left corner."""

import math
from collections.abc import Iterable

_MOST_DECADES = 12
_MOST_TICKS = 6
_MARGIN = 11.0
"""The height of the two bands outside the scale: the lower is for zero, the upper for errors that are not
finite.
"""


class ErrorScale:
    """A logarithmic axis that spans the errors, and a decade on each side of the tolerance."""

    def __init__(self, errors: Iterable[float], tolerance: float) -> None:
        errors = list(errors)
        anchor = math.log10(tolerance) if 0 < tolerance < math.inf else -7
        powers = [math.log10(error) for error in errors if 0 < error < math.inf]
        self._low = math.floor(max(min([anchor - 1, *powers]), anchor - _MOST_DECADES))
        self._high = math.ceil(min(max([anchor + 1, *powers]), anchor + _MOST_DECADES))
        self._unbounded = not all(map(math.isfinite, errors))
        self._top = _MARGIN if self._unbounded else 0.0

    def y(self, error: float) -> float:
        if not math.isfinite(error):
            return 0.0
        if error <= 0:
            return 100.0
        share = min(max((self._high - math.log10(error)) / (self._high - self._low), 0), 1)
        return round(self._top + share * (100 - _MARGIN - self._top), 2)

    def ticks(self) -> list[tuple[float, str]]:
        step = math.ceil((self._high - self._low) / _MOST_TICKS)
        powers = range(self._high, self._low - 1, -step)
        ticks = [(self.y(10.0**power), f"1e{power}" if power else "1") for power in powers]
        return [(0.0, "\N{INFINITY}")] * self._unbounded + ticks + [(100.0, "0")]


def x_of(position: int, count: int) -> float:
    return round(100 * position / (count - 1), 3) if count > 1 else 50.0
