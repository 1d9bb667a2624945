"""TFLite's DIV and sequence LSTMs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any

from onnxfuzz.case import tflite_ops as ops
from onnxfuzz.case.model import Attrs, DType
from onnxfuzz.kernels import tflite_div, tflite_lstm
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, LIMITS
from onnxfuzz.kernels.operands import broadcast
from onnxfuzz.ops.description import Axes, Call, Op, Site, plain_traits
from onnxfuzz.ops.drawing import draw_binary

_MAX_WORK = 20_000
"""The most multiplications per gate. Only one size at a time is large, so that cases stay cheap."""


def _draw_div(site: Site) -> Call:
    rng = site.rng
    attrs: dict[str, Any] = {}
    if rng.random() < 0.35:
        attrs["activation"] = rng.choice(ops.ACTIVATIONS[1:4])
    if site.dtype in tflite_div.QUANTISED:
        share = rng.choice((0.3, 0.9))
        for side in "aby":
            if rng.random() < share:
                attrs[f"{side}_scale"] = _scale(rng)
            if rng.random() < share * 0.7:
                attrs[f"{side}_zero_point"] = _zero_point(rng, site.dtype)
        if rng.random() < 0.5:  # As calibration would, spread the quotients over the output's range.
            ratio = attrs.get("a_scale", 1.0) / attrs.get("b_scale", 1.0)
            attrs["y_scale"] = ratio * _scale(rng) * 4
    return Call(draw_binary(site).inputs, attrs)


def _scale(rng: Random) -> float:
    exponent = rng.uniform(-10, 2)
    return float(2.0 ** (round(exponent) if rng.random() < 0.5 else exponent))


def _zero_point(rng: Random, dtype: DType) -> int:
    low, high = LIMITS[dtype]
    return rng.choice((low, high, (low + high + 1) // 2, 1, rng.randint(low, high), rng.randint(low, high)))


def _div_traits(attrs: Attrs) -> Iterator[str]:
    """Name the activation and the zero points. Scales only decide how large the quotient is."""
    if attrs.get("activation", "NONE") != "NONE":
        yield f"activation={attrs['activation']}"
    yield from (name for name, value in attrs.items() if name.endswith("zero_point") and value)


def _draw_lstm(op: str, site: Site) -> Call:
    rng = site.rng
    both = op == ops.BIDIRECTIONAL_LSTM
    choices: dict[str, tuple[float, Sequence[Any]]] = {
        "activation": (0.3, tuple(ops.FUSED_LIMITS)),
        "cell_clip": (0.35, (0.125, 0.5, 1.0, 10.0)),
        "proj_clip": (0.35, (0.0625, 0.25, 1.0)),
        "time_major": (0.5, (0,)),
        "merge_outputs": (0.5 * both, (1,)),
    }
    attrs = {name: rng.choice(values) for name, (share, values) in choices.items() if rng.random() < share}
    sizes = {"steps": site.size(4 if rng.random() < 0.97 else 20), "batch": site.size(20)}
    sizes["input_size"] = site.size(70, 1)
    wanted = set(ops.REQUIRED)
    auxiliary = rng.choice(("", "", "weighted", "weighted", "backward")) if both else ""
    if auxiliary:
        wanted.add("aux_input")
        other = auxiliary == "weighted" and rng.random() < 0.5
        sizes["aux_input_size"] = site.size(70, 1) if other else sizes["input_size"]
    rows = max(sizes["steps"] * sizes["batch"], 1)
    cells = outputs = 0
    for side in ops.SIDES[op]:
        if not cells or rng.random() < 0.05:  # Both directions of a real layer are nearly always of one size.
            cells = site.size(70, 1)
            while cells > 4 and rows * cells * (cells + sizes["input_size"]) > _MAX_WORK:
                cells //= 2
            outputs = site.size(40, 1) if rng.random() < 0.3 else cells
        sizes[f"{side}cells"], sizes[f"{side}outputs"] = cells, outputs
        gates = ops.GATES[1:] if rng.random() < 0.4 else ops.GATES
        patterns = ["input_to_{}", "recurrent_to_{}", "{}_bias", *["aux_to_{}"] * (auxiliary == "weighted")]
        patterns += [pattern for pattern in ("cell_to_{}", "{}_norm") if rng.random() < 0.4]
        wanted.update(side + pattern.format(gate) for pattern in patterns for gate in gates)
        wanted.update(side + state for state in ops.STATES if rng.random() < 0.5)
        if outputs != cells or rng.random() < 0.3:
            wanted.update(side + name for name in ("projection", "projection_bias")[: rng.randint(1, 2)])
    inputs = [
        site.operand(
            tuple(sizes[str(label)] for label in labels), role="data" if "batch" in labels else "weight"
        )
        if name in wanted
        else None
        for name, labels in zip(ops.OPERANDS[op], _axes(op, attrs), strict=True)
    ]
    return Call(inputs, attrs, (True,) * (2 if both and "merge_outputs" not in attrs else 1))


def _axes(op: str, attrs: Attrs) -> Axes:
    return [tflite_lstm.axes(name, attrs.get("time_major", 1)) for name in ops.OPERANDS[op]]


def _shared_axes(op: str, attrs: Attrs) -> Axes:
    """Give both directions the same axis labels, so that they are resized together."""
    return [[re.sub(r"^[fb]w_", "", str(label)) for label in labels] for labels in _axes(op, attrs)]


def _batch(op: str, attrs: Attrs) -> tuple[Mapping[int, int], Sequence[int]]:
    inputs = {i: labels.index("batch") for i, labels in enumerate(_axes(op, attrs)) if "batch" in labels}
    return inputs, (inputs[0],) * (1 if attrs.get("merge_outputs") else len(ops.SIDES[op]))


def _simpler(attrs: Attrs) -> Iterator[Attrs]:
    """Reduce to RELU, so that a cause that all the clamping activations share gets one name."""
    if attrs.get("activation") in ("RELU_N1_TO_1", "RELU6"):
        yield {**attrs, "activation": "RELU"}


def _lstm(op: str) -> Op:
    def kernel(*inputs: Bounds | None, **attrs: Any) -> tuple[Bounds, ...]:
        return tflite_lstm.lstm(op, inputs, attrs)

    return Op(
        op,
        kernel,
        partial(_draw_lstm, op),
        "Each step follows NNAPI's LSTM equations: i = 1 - f without input-gate weights, layer norm comes "
        "before the bias, the activation applies to the cell gate and the cell state, and a clip above 0 "
        "limits the stored state. An auxiliary input is added through its own weights, or else feeds the "
        "backward pass.",
        axes=partial(_shared_axes, op),
        tied=(("cells", "outputs"), ("input_size", "aux_input_size")),
        batch=partial(_batch, op),
        simpler=_simpler,
        traits=lambda attrs: plain_traits(attrs, ops.LSTM_DEFAULTS),
        domain=ops.DOMAIN,
        dtypes=(FLOAT32,),
        operands=tuple(name if name in ops.REQUIRED else f"{name}?" for name in ops.OPERANDS[op]),
    )


OPS = [
    Op(
        ops.DIV,
        tflite_div.div,
        _draw_div,
        "A quantised value q stands for (q - zero_point) * scale. The result is the real quotient, clamped "
        "by the fused activation, rounded to the output's grid and saturated; int32 truncates toward zero. A "
        "divisor at its zero point and MIN / -1 have no defined value, but must not kill the process.",
        hazards=lambda inputs, attrs: tflite_div.hazards(inputs[0], inputs[1], attrs.get("b_zero_point", 0)),
        batch="elementwise",
        shapes=lambda shapes, _: [broadcast(*shapes)],
        simpler=_simpler,
        traits=_div_traits,
        domain=ops.DOMAIN,
        dtypes=tflite_div.DTYPES,
        operands=("a", "b"),
    ),
    _lstm(ops.LSTM),
    _lstm(ops.BIDIRECTIONAL_LSTM),
]
