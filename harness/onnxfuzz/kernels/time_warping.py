"""onnxruntime's DynamicTimeWarping, from which its export of Whisper takes the times of words."""

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import INT32, Array
from onnxfuzz.kernels.errors import CannotJudge, require

_MOVES = ((1, 1), (1, 0), (0, 1))
_SINGLE = np.finfo(np.float32)


def dynamic_time_warping(x: Bounds) -> Bounds:
    require(x.ndim == 2 or (x.ndim == 3 and x.shape[0] == 1), "the input must be [M, N] or [1, M, N]")
    if not x.size:
        raise CannotJudge("an empty matrix has no path")
    costs = x.known().reshape(x.shape[-2:]).astype(np.float64)
    steps = sum(costs.shape)
    largest = steps * np.abs(costs).max()
    if not largest < _SINGLE.max:
        raise CannotJudge("the cost of a path may not be finite")
    # Each of two paths is summed in float32, with one rounding a step, and perhaps without subnormals.
    totals, (row, column) = _totals(costs), costs.shape
    largest = np.abs(totals[1:, 1:]).max()
    rounding = 2 * steps * (largest * float(_SINGLE.eps) + float(_SINGLE.smallest_normal))
    path = [(row - 1, column - 1)]
    while (row, column) != (1, 1):
        best, second, _ = sorted((totals[row - i, column - j], row - i, column - j) for i, j in _MOVES)
        if second[0] - best[0] <= rounding:
            raise CannotJudge("two paths cost the same, as far as rounding can tell")
        _, row, column = best
        path.append((row - 1, column - 1))
    return Bounds.exactly(np.array(path[::-1], INT32).T.copy())


def _totals(costs: Array) -> Array:
    """The least cost of a path to each point, with a first row and a first column that no path enters."""
    height, width = costs.shape
    totals = np.full((height + 1, width + 1), np.inf)
    totals[0, 0] = 0
    for diagonal in range(2, height + width + 1):
        rows = np.arange(max(diagonal - width, 1), min(diagonal - 1, height) + 1)
        columns = diagonal - rows
        before = np.min([totals[rows - i, columns - j] for i, j in _MOVES], axis=0)
        totals[rows, columns] = costs[rows - 1, columns - 1] + before
    return totals
