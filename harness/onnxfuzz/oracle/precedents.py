"""A cache of what the judge has recently worked out from bounds that several models share.

A variant of a model changes its constants or options, and keeps the same `Bounds` objects for its outputs.
"""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from onnxfuzz.engines.outcome import Outcome, Returned
from onnxfuzz.engines.trades import is_trade
from onnxfuzz.kernels.bounds import Bounds, tensors_in
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.compare import identical
from onnxfuzz.oracle.verdict import Share, Verdict

_LEAST_ELEMENTS = 4096
_MOST_ELEMENTS = 256 * _LEAST_ELEMENTS
"""Room for 256 small cases, or fewer large ones. A variant always follows its original sooner than that."""
_Value = TypeVar("_Value")


class _Recent(Generic[_Value]):
    """A cache keyed by the identity of some bounds. The oldest entries are dropped, to keep memory flat."""

    def __init__(self) -> None:
        self.values: dict[tuple[Bounds, ...], _Value] = {}
        self._kept: deque[tuple[tuple[Bounds, ...], int]] = deque()
        self._elements = 0

    def keep(self, bounds: tuple[Bounds, ...], value: _Value) -> None:
        elements = max(sum([x.size for result in bounds for x in tensors_in(result)]), _LEAST_ELEMENTS)
        self.values[bounds] = value
        self._kept.append((bounds, elements))
        self._elements += elements
        while self._elements > _MOST_ELEMENTS:
            oldest, elements = self._kept.popleft()
            self.values.pop(oldest, None)
            self._elements -= elements


class Precedents:
    def __init__(self) -> None:
        self._passes = _Recent[tuple[Returned, Verdict]]()
        self._shares = _Recent[list[Share]]()

    def verdict(
        self,
        bounds: tuple[Bounds, ...] | None,
        outcome: Outcome,
        judge: Callable[[], Verdict],
        *,
        hidden: bool = True,
    ) -> Verdict:
        """Call `judge`, unless exactly these outputs have already passed against these bounds.

        A pass that needed a trade is not reused, because the options decide which are allowed. Nor is
        `unchecked` if the model has `hidden` tensors, since equal outputs that prove nothing may hide a wrong
        node.
        """
        if not bounds or not isinstance(outcome, Returned) or any(outcome[1:]):
            return judge()
        if (earlier := self._passes.values.get(bounds)) and identical(earlier[0].outputs, outcome.outputs):
            return earlier[1]
        verdict = judge()
        settled = verdict.kind == "ok" or (verdict.kind == "unchecked" and not hidden)
        if settled and not any(map(is_trade, verdict.readings)):
            self._passes.keep(bounds, (outcome, verdict))
        return verdict

    def shares_by_row(self, bounds: tuple[Bounds, ...], rows: int, hazards: bool) -> list[Share]:
        if (shares := self._shares.values.get(bounds)) is None or len(shares) != rows:
            self._shares.keep(bounds, shares := tightness.shares_by_row(bounds, rows, hazards))
        return shares
