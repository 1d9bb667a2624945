"""onnxruntime's LSTM with 8-bit weights, which quantises its input and its hidden state as it goes."""

from typing import Any

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, magnitude
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, INT32, UINT8, Array
from onnxfuzz.kernels.errors import require
from onnxfuzz.kernels.quantisation import dequantize
from onnxfuzz.kernels.readings import Step, amended
from onnxfuzz.kernels.recurrent import lstm

_TRIES = 4


def dynamic_quantize_lstm(
    X: Bounds,
    W: Bounds,
    R: Bounds,
    B: Bounds | None,
    sequence_lens: Bounds | None,
    initial_h: Bounds | None,
    initial_c: Bounds | None,
    P: Bounds | None,
    w_scale: Bounds,
    w_zero: Bounds,
    r_scale: Bounds,
    r_zero: Bounds,
    **attrs: Any,
) -> tuple[Bounds, ...]:
    """An LSTM on the dequantised weights.

    The vendor does not say which rows of X or H share a grid, so each element may move by half a step of the
    grid that spans them all. The error that this adds to a gate is put into its bias.
    """
    require(W.ndim == R.ndim == 3 and W.shape[::2] == R.shape[::2], "W and R must have rank 3, and fit")
    (weights, w_drift), (recurrence, r_drift) = _real(W, w_scale, w_zero), _real(R, r_scale, r_zero)
    bias = B or Bounds.exactly(np.zeros((W.shape[0], 2 * W.shape[2]), FLOAT32))
    require(bias.shape == (W.shape[0], 2 * W.shape[2]), "B has the wrong shape")
    # The span of H depends on the result, so guess it. If the result stays within the guess, the bounds hold
    # by induction over the steps.
    span = _span(initial_h)
    for _ in range(_TRIES):
        drift = np.concatenate([w_drift * _span(X), r_drift * span], 1)
        loose = Bounds(bias.lo - drift, bias.hi + drift, FLOAT32).undefined_where(
            ~np.isfinite(drift + bias.lo)
        )
        results = lstm(X, weights, recurrence, loose, sequence_lens, initial_h, initial_c, P, **attrs)
        if (reached := _span(initial_h, results[0])) <= span:
            return results
        span = reached * 1.5
    return tuple(Bounds.anything(y.shape, FLOAT32) for y in results)


def _real(levels: Bounds, scale: Bounds, zero: Bounds) -> tuple[Bounds, Array]:
    """The weights as LSTM lays them out, and how far each gate may move per unit of its operand's span."""
    directions, _, gates = levels.shape
    require(scale.shape == zero.shape in ((directions,), (directions, gates)), "a scale has the wrong shape")
    real = levels.moved(np.matrix_transpose)
    scale, zero = (
        x.moved(lambda values: np.broadcast_to(values.T, (gates, directions)).T.ravel())
        for x in (scale, zero)
    )
    rows = dequantize(
        real.moved(lambda values: values.reshape(scale.size, real.shape[2])), scale, zero, axis=0
    )
    drift = Terms.of(rows).size.sum(1) * 0.501
    operand = Bounds.anything((1, levels.shape[1]), UINT8)
    # An engine's integer products may be inexact. Amending sums of zero gives the most that they can lose.
    lost = amended(
        Step.INTEGER_MATMUL, Bounds.exactly(np.zeros((directions, 1, gates), INT32)), operand, levels
    )
    drift += np.maximum(-lost.lo.astype(drift.dtype), lost.hi).ravel() * magnitude(scale)
    return rows.moved(lambda values: values.reshape(real.shape)), drift.reshape(directions, gates) / 255


def _span(*tensors: Bounds | None) -> float:
    """Return the range of the tensors' elements and 0. It is infinite if float32 cannot hold it."""
    given = [x for x in tensors if x is not None]
    least = np.min([0, *(x.lo.min(initial=0) for x in given)])
    span = float(np.max([0, *(x.hi.max(initial=0) for x in given)]) - least)
    return span if span < FORMATS[FLOAT32].largest else np.inf
