"""The float32 sequence LSTMs of TFLite and NNAPI.

    gate(g) = norm(Wg·x + Ag·aux + Rg·h + Pg ⊙ c) + bg
    norm(z) = Ng ⊙ (z - mean) / sqrt(variance + 1e-8)
    f = sigmoid(gate(forget))
    i = sigmoid(gate(input)), or 1 - f when the input gate has no weights
    c = clip(f ⊙ c + i ⊙ activation(gate(cell)), cell_clip)
    h = sigmoid(gate(output)) ⊙ activation(c)                  the output gate sees the new c
    h = clip(projection·h + projection_bias, proj_clip)        if there is a projection

A term whose weights are absent is left out, and a clip of 0 is off.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnxfuzz.case import tflite_ops as ops
from onnxfuzz.kernels.activations import sigmoid, tanh
from onnxfuzz.kernels.arithmetic import Terms, add, clamp, divide, increasing, matmul, mul, sub
from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.dtypes import FLOAT32, Array
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, affordable, require
from onnxfuzz.kernels.tflite_div import flushed

EPSILON = float(np.float32(1e-8))


def axes(name: str, time_major: bool) -> tuple[str, ...]:
    """A label for each axis of the operand `name`."""
    if name in ("input", "aux_input"):
        return (*(("steps", "batch") if time_major else ("batch", "steps")), f"{name}_size")
    side = name[:3] if name[:3] in ops.SIDES[ops.BIDIRECTIONAL_LSTM] else ""
    cells, outputs, role = f"{side}cells", f"{side}outputs", name.removeprefix(side)
    return {
        "input_to": (cells, "input_size"),
        "aux_to": (cells, "aux_input_size"),
        "recurrent_to": (cells, outputs),
        "projection": (outputs, cells),
        "projection_bias": (outputs,),
        "output_state": ("batch", outputs),
        "cell_state": ("batch", cells),
    }.get("_".join(role.split("_")[:2]), (cells,))


def lstm(op: str, inputs: Sequence[Bounds | None], attrs: Mapping[str, Any]) -> tuple[Bounds, ...]:
    """The output of every step: one tensor, or one per direction unless they are merged."""
    if unknown := attrs.keys() - ops.LSTM_DEFAULTS.keys():
        raise CannotJudge(f"the kernel does not know the attribute {min(unknown)}")
    attrs = {**ops.LSTM_DEFAULTS, **attrs}
    require(attrs["activation"] in ops.ACTIVATIONS, f"unknown activation {attrs['activation']!r}")
    require(attrs["cell_clip"] >= 0 and attrs["proj_clip"] >= 0, "a clip must not be negative")
    given = ops.in_use(op, inputs)
    _check_shapes(op, given, bool(attrs["time_major"]))
    given = {name: _as_read(value) for name, value in given.items()}
    swap = (lambda v: v) if attrs["time_major"] else (lambda v: v.swapaxes(0, 1))
    x, aux = (given[name].moved(swap) if name in given else None for name in ("input", "aux_input"))
    assert x is not None
    outputs = []
    for side in ops.SIDES[op]:
        cell = {name.removeprefix(side): value for name, value in given.items() if name.startswith(side)}
        # An auxiliary input without weights of its own is the backward direction's input.
        source = aux if side == "bw_" and aux and "aux_to_forget" not in cell else x
        outputs.append(_direction(cell, source, aux, side == "bw_", attrs).moved(swap))
    return (
        (joined(lambda parts: np.concatenate(parts, 2), outputs),)
        if attrs["merge_outputs"]
        else tuple(outputs)
    )


def _direction(
    cell: Mapping[str, Bounds], x: Bounds, aux: Bounds | None, backward: bool, attrs: Mapping[str, Any]
) -> Bounds:
    steps, batch, _ = x.shape
    cells, width = cell["recurrent_to_output"].shape
    affordable((steps, batch, max(cells, width)))
    weights = {name: Terms.of(value.moved(np.transpose)) for name, value in cell.items() if value.ndim < 3}
    fed = {}
    for g in ops.GATES if "input_to_input" in cell else ops.GATES[1:]:
        fed[g] = Terms.of(x).times(weights[f"input_to_{g}"])
        if aux and f"aux_to_{g}" in cell:
            fed[g] = fed[g].plus(Terms.of(aux).times(weights[f"aux_to_{g}"]))

    def gate(g: str, t: int, h: Terms, c: Bounds) -> Bounds:
        terms = fed[g].at(t).plus(h.times(weights[f"recurrent_to_{g}"]))
        if f"cell_to_{g}" in cell:
            terms = terms.plus(_products(cell[f"cell_to_{g}"], c))
        if f"{g}_norm" in cell:
            terms = _products(cell[f"{g}_norm"], _normalised(terms.total()))
        return terms.plus(weights[f"{g}_bias"]).total()

    def activation(z: Bounds) -> Bounds:
        name = attrs["activation"]
        return tanh(z) if name == "TANH" else clamp(z, *ops.FUSED_LIMITS[name])

    h, c = (
        cell.get("output_state") or _filled((batch, width), 0),
        cell.get("cell_state") or _filled((batch, cells), 0),
    )
    outputs = [h] * steps
    for t in reversed(range(steps)) if backward else range(steps):
        before = Terms.of(h)
        f = sigmoid(gate("forget", t, before, c))
        i = sigmoid(gate("input", t, before, c)) if "input" in fed else sub(Bounds.scalar(1, FLOAT32), f)
        c = _products(f, c).plus(_products(i, activation(gate("cell", t, before, c)))).total()
        c = _clipped(c, attrs["cell_clip"])
        h = _products(sigmoid(gate("output", t, before, c)), activation(c)).total()
        if "projection" in cell:
            terms = Terms.of(h).times(weights["projection"])
            terms = terms.plus(weights["projection_bias"]) if "projection_bias" in cell else terms
            h = _clipped(terms.total(), attrs["proj_clip"])
        outputs[t] = h
    return joined(np.array, outputs) if steps else _filled((0, batch, width), 0)


def _products(a: Bounds, b: Bounds) -> Terms:
    """a ⊙ b as terms of a sum, whose allowance covers flushing to zero."""
    return Terms.of(a).times(Terms.of(b), np.multiply, 1)


def _normalised(z: Bounds) -> Bounds:
    def mean(values: Bounds) -> Bounds:
        count = values.shape[-1]
        return divide(matmul(values, _filled((count, 1), 1)), Bounds.scalar(count, FLOAT32))

    centred = sub(z, mean(z))
    variance = clamp(mean(mul(centred, centred)), 0, np.inf)
    return divide(centred, increasing(np.sqrt, "sqrt", add(variance, Bounds.scalar(EPSILON, FLOAT32))))


def _clipped(x: Bounds, limit: float) -> Bounds:
    return clamp(x, -limit, limit) if limit else x


def _filled(shape: tuple[int, ...], value: float) -> Bounds:
    values: Array = np.full(shape, value, np.float64)
    return Bounds(values, values, FLOAT32, True)


def _as_read(x: Bounds) -> Bounds:
    """Return an operand as TFLite reads it, with subnormals flushed and NaN and infinities undefined.

    TFLite promises nothing for those: it clamps products, and skips them for all-zero inputs.
    """
    x = flushed(x)
    return x if x.finite else x.undefined_where(~(np.isfinite(x.lo) & np.isfinite(x.hi)))


def _check_shapes(op: str, given: Mapping[str, Bounds], time_major: bool) -> None:
    sizes: dict[str, int] = {}
    for name, value in given.items():
        if value.dtype != FLOAT32:
            raise CannotJudge(f"the kernel does not cover {value.dtype}")
        labels = axes(name, time_major)
        if len(labels) != value.ndim or tuple(map(sizes.setdefault, labels, value.shape)) != value.shape:
            raise InvalidOperands(
                f"{name} must have the axes {', '.join(labels)}, and has shape {value.shape}"
            )
    require(
        all(size or label in ("steps", "batch") for label, size in sizes.items()), "a layer must not be empty"
    )
    for side in ops.SIDES[op]:
        same = sizes[f"{side}cells"] == sizes[f"{side}outputs"]
        require(same or f"{side}projection" in given, "without a projection, there is one output per cell")
    if "aux_input" in given and "fw_aux_to_forget" not in given:
        require(sizes["aux_input_size"] == sizes["input_size"], "both directions' inputs must be of one size")
