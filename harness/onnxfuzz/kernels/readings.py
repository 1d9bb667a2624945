"""Where the specification allows several readings.

A kernel follows the usual reading and asks `chosen` at each fork. When an engine disagrees, the oracle tries
the other readings at the forks that were met, so accepting them costs the bounds none of their tightness.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ALTERNATIVES = {
    "clip-cell": "`clip` also limits the cell state that h receives",
    "clip-zero-off": "`clip=0` turns clipping off",
    "coupled-from-forget": "`input_forget` means i = 1 - f",
    "parameter-slots": "every activation consumes an alpha and a beta",
    "unit-defaults": "Affine defaults to alpha = 1, and ScaledTanh to alpha = beta = 1",
    "threshold-inclusive": "ThresholdedRelu passes a value equal to alpha",
    "absent-state-skipped": "an omitted initial state is not multiplied, so a NaN in R may not show",
    "absent-peepholes-zero": "omitted peepholes are zeros, which make NaN of an infinite cell",
    "empty-keeps-state": "a sequence of length 0 returns its initial state",
    "regrouped": "products and sums of several nodes are regrouped, which moves an overflow",
    "nan-open": "minimum, maximum and what is defined by them may give anything for NaN",
    "unsigned-overflow-open": "unsigned arithmetic that overflows may give anything, and need not wrap",
    "log-of-softmax": "LogSoftmax takes the logarithm of a softmax that may have underflowed",
    "same-pads-negative": "a pool's SAME padding that works out negative removes elements",
    "overhang-counts": "`count_include_pad` also counts what `ceil_mode` adds beyond the padding",
    "dequantize-fused": "DequantizeLinear is a fused x * scale - offset, which misses 0 by a rounding",
    "mod-by-formula": "a float Mod rounds each step of A - trunc(A / B) * B",
}

_active: ContextVar[tuple[frozenset[str], set[str]] | None] = ContextVar("readings", default=None)


def chosen(alternative: str) -> bool:
    active = _active.get()
    if active is None:
        return False
    active[1].add(alternative)
    return alternative in active[0]


@contextmanager
def reading(alternatives: frozenset[str]) -> Iterator[set[str]]:
    """Kernels inside the block take these alternatives. Yields the set that gathers the forks they meet."""
    met: set[str] = set()
    token = _active.set((alternatives, met))
    try:
        yield met
    finally:
        _active.reset(token)
