"""Remembering kernel calls, so that an edited case is evaluated only downstream of the edit.

Operands are compared by identity, which costs nearly nothing. That is enough, because arrays and bounds are
never written to, and a remembered call gives the very same bounds to the nodes after it.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from onnxfuzz.case.model import Array, Node
from onnxfuzz.kernels.bounds import Bounds

_MOST_ELEMENTS = 1 << 19
_PER_ENTRY = 1000
"""An entry counts as this many elements besides its own, so that small ones are limited too."""
_Call = tuple[Sequence[Any], list[str], Node, Sequence[Bounds | None]]
"""A call's results and hazards, then its node and operands.

Holding those keeps their ids from being reused.
"""


class Memo:
    """A cache of kernel calls, for one case and the cases that are derived from it."""

    __slots__ = ("_calls", "_elements", "_leaves")

    def __init__(self) -> None:
        self._leaves: dict[int, tuple[Bounds, Array]] = {}
        self._calls: dict[Hashable, _Call] = {}
        self._elements = 0

    def leaf(self, values: Array) -> Bounds:
        found = self._leaves.get(id(values))
        if found is None:
            self._make_room(values.size)
            found = self._leaves[id(values)] = Bounds.exactly(values), values
        return found[0]

    def call(
        self,
        node: Node,
        inputs: Sequence[Bounds | None],
        form: Hashable,
        hazards: list[str],
        work: Callable[[], Sequence[Any]],
    ) -> Sequence[Any]:
        """Return the cached results of `work`, which adds to `hazards`.

        `form` holds everything else that the results depend on.
        """
        attrs = node.attrs
        key = (node.op, node.domain, form, *attrs, *map(id, attrs.values()), *map(id, inputs))
        found = self._calls.get(key)
        if found is not None:
            hazards += found[1]
            return found[0]
        before, results = len(hazards), work()
        self._make_room(sum([x.size for x in results if x is not None]))
        self._calls[key] = results, hazards[before:], node, inputs
        return results

    def _make_room(self, elements: int) -> None:
        """Forget everything once too much is held. That only costs the time to work it out again."""
        if self._elements > _MOST_ELEMENTS:
            self._leaves, self._calls, self._elements = {}, {}, 0
        self._elements += elements + _PER_ENTRY
