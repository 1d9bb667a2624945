"""LSTM, GRU and RNN, from one description."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Attrs, Shape
from onnxfuzz.kernels import recurrent
from onnxfuzz.kernels.activations import ACTIVATIONS
from onnxfuzz.kernels.dtypes import INT32
from onnxfuzz.kernels.recurrent import GATES, USUAL_ACTIVATIONS
from onnxfuzz.kernels.sequence import BACKWARD
from onnxfuzz.ops.description import Axes, Call, Op, Site, Value, plain_traits

STEPWISE = frozenset((*GATES, "com.microsoft.DynamicQuantizeLSTM"))
"""The operators whose kernels can follow an engine's Y step by step."""
_FLAGS = {"LSTM": "input_forget", "GRU": "linear_before_reset"}
_PARAMETERS = ("activation_alpha", "activation_beta")
_NAMES = list(ACTIVATIONS)
_DEFAULTS = {"direction": "forward", "layout": 0, "input_forget": 0, "linear_before_reset": 0}
_MAX_WORK = 400_000
"""The most multiplications in a case. Only one size at a time is large, so that cases stay cheap."""
_REAL_SIZE = 0.003
"""The share of layers as large as those in real models. One costs as much as a hundred of the others."""
_REAL_WIDTHS = (16, 40, 64, 80, 128)
_MAX_REAL_WORK = 40_000_000


def _directions(attrs: Attrs) -> int:
    return 2 if attrs.get("direction") == "bidirectional" else 1


def _axes(name: str, attrs: Attrs) -> Axes:
    count, gates = _directions(attrs), f"{GATES[name]}*hidden_size"
    batch_first = attrs.get("layout") == 1
    x = (
        ("batch_size", "seq_length", "input_size")
        if batch_first
        else ("seq_length", "batch_size", "input_size")
    )
    state = ("batch_size", count, "hidden_size") if batch_first else (count, "batch_size", "hidden_size")
    weights = [(count, gates, "input_size"), (count, gates, "hidden_size")]
    shared: Axes = [x, *weights, (count, f"{2 * GATES[name]}*hidden_size"), ("batch_size",), state]
    return [*shared, state, (count, "3*hidden_size")] if name == "LSTM" else shared


def _batch(attrs: Attrs) -> tuple[Mapping[int, int], Sequence[int]]:
    if attrs.get("layout") == 1:
        return {0: 0, 4: 0, 5: 0, 6: 0}, (0, 0, 0)
    return {0: 1, 4: 0, 5: 1, 6: 1}, (2, 1, 1)


def _shapes(shapes: Sequence[Shape], attrs: Attrs) -> list[Shape]:
    (first, second, _), (count, _, hidden) = shapes[0], shapes[2]
    if attrs.get("layout") == 1:
        return [(first, second, count, hidden), *[(first, count, hidden)] * 2]
    return [(first, count, second, hidden), *[(count, second, hidden)] * 2]


def first_wrong_step(attrs: Attrs, wrong: Array) -> tuple[int, Array]:
    """Given a mask of Y, return the step at which a direction first goes wrong, and a mask of the rest."""
    order = (1, 2, 0, 3) if attrs.get("layout") == 1 else (0, 1, 2, 3)
    steps, directions = np.nonzero(wrong.transpose(order).any(axis=(2, 3)))
    direction = directions.min()
    own = steps[directions == direction]
    step = own.max() if BACKWARD[attrs.get("direction", "forward")][direction] else own.min()
    later = wrong.copy()
    view = later.transpose(order)
    view[:] = True
    view[step, direction] = False
    return int(step), later


def _draw(name: str, site: Site) -> Call:
    rng = site.rng
    attrs = _draw_attrs(name, site)
    count, gates, batch_first = _directions(attrs), GATES[name], attrs.get("layout") == 1
    x, real = site.upstream(3, 3), rng.random() < _REAL_SIZE
    if x is None and real:
        steps, batch, width = rng.randint(100, 500), 1, rng.choice(_REAL_WIDTHS)
        x = site.operand((batch, steps, width) if batch_first else (steps, batch, width))
    elif x is None:
        steps, batch, width = site.size(rng.choices((2, 3, 40), (9, 9, 1))[0]), site.size(70), site.size(300)
        width = min(width, max(4, 2000 // max(steps * batch, 1)))
        x = site.operand((batch, steps, width) if batch_first else (steps, batch, width))
    steps, batch, width = (x.shape[1], x.shape[0], x.shape[2]) if batch_first else x.shape
    hidden = rng.choice(_REAL_WIDTHS) if real else site.size(300 if rng.random() < 0.1 else 70)
    most = _MAX_REAL_WORK if real else _MAX_WORK
    while hidden > 4 and count * gates * hidden * (hidden + width) * max(steps * batch, 1) > most:
        hidden //= 2
    if rng.random() < 0.98:
        attrs["hidden_size"] = hidden
    state = (batch, count, hidden) if batch_first else (count, batch, hidden)
    share = rng.choice((0.2, 0.5, 0.8))
    inputs: list[Value | None] = [
        x,
        site.operand((count, gates * hidden, width), role="weight"),
        site.operand((count, gates * hidden, hidden), role="weight"),
        site.operand((count, 2 * gates * hidden), role="weight") if rng.random() < share else None,
        site.literal(_lengths(rng, steps, batch), INT32) if rng.random() < share * 0.8 else None,
        site.operand(state) if rng.random() < share else None,
    ]
    if name == "LSTM":
        inputs.append(site.operand(state) if rng.random() < share else None)
        inputs.append(
            site.operand((count, 3 * hidden), role="weight") if rng.random() < share * 0.8 else None
        )
    total = 3 if name == "LSTM" else 2
    wanted = rng.randrange(1, 1 << total) if rng.random() < 0.5 else (1 << total) - 1
    return Call(inputs, attrs, tuple(bool(wanted >> i & 1) for i in range(total)))


def _lengths(rng: Random, steps: int, batch: int) -> list[int]:
    least = rng.choice((0, 1, 1, 1, steps))
    return rng.choices(range(min(least, steps), steps + 1), k=batch)


def _draw_attrs(name: str, site: Site) -> dict[str, Any]:
    rng = site.rng
    attrs: dict[str, Any] = {}
    if rng.random() < 0.6:
        attrs["direction"] = rng.choice(("forward", "reverse", "reverse", "bidirectional", "bidirectional"))
    if site.opset >= 14 and rng.random() < 0.3:
        attrs["layout"] = int(rng.random() < 0.8)
    if rng.random() < 0.3:
        attrs["clip"] = 0.0 if rng.random() < 0.03 else rng.choice((0.125, 0.5, 0.75, 1.0, 3.0, 100.0))
    if name in _FLAGS and rng.random() < 0.35:
        attrs[_FLAGS[name]] = int(rng.random() < 0.85)
    if rng.random() < 0.4:
        share = rng.choice((0.3, 0.9))
        usual = USUAL_ACTIVATIONS[name] * _directions(attrs)
        names = attrs["activations"] = tuple(rng.choice(_NAMES) if rng.random() < share else n for n in usual)
        for which, key in enumerate(_PARAMETERS):
            needed = sum(len(ACTIVATIONS[n].defaults) > which for n in names)
            given = needed if rng.random() < 0.75 else rng.randint(0, needed)
            if given:
                attrs[key] = tuple(rng.randint(-8, 32) / 16 for _ in range(given))
    return attrs


Slot = tuple[str, list[float | None]]
"""An activation with its alpha and beta; None where it takes the default."""


def _slots(attrs: Attrs) -> list[Slot]:
    queues = [list(attrs.get(key, ())) for key in _PARAMETERS]
    return [
        (name, [queue.pop(0) if queue else None for queue in queues[: len(ACTIVATIONS[name].defaults)]])
        for name in attrs.get("activations", ())
        if name in ACTIVATIONS
    ]


def _with_slots(attrs: Attrs, slots: list[Slot]) -> dict[str, Any]:
    result = {key: value for key, value in attrs.items() if key not in _PARAMETERS}
    result["activations"] = tuple(name for name, _ in slots)
    for which, key in enumerate(_PARAMETERS):
        given = tuple(
            values[which] for _, values in slots if len(values) > which and values[which] is not None
        )
        if given:
            result[key] = given
    return result


def _simpler(name: str, attrs: Attrs) -> Iterator[Attrs]:
    usual, slots = USUAL_ACTIVATIONS[name], _slots(attrs)
    if slots:
        yield {key: value for key, value in attrs.items() if key not in ("activations", *_PARAMETERS)}
    if _directions(attrs) == 2:
        for direction in ("forward", "reverse"):
            for half in (slots[: len(usual)], slots[len(usual) :]) if slots else ([],):
                yield {**(_with_slots(attrs, half) if half else attrs), "direction": direction}
    unusual = [slot for position, slot in enumerate(slots) if slot[0] != usual[position % len(usual)]]
    for slot in unusual:
        # Another activation may be needed only to supply this one's input, so try it alone in an earlier
        # position.
        for position in range(min(slots.index(slot), len(usual)) if len(unusual) == 1 else len(usual)):
            plainly: list[Slot] = [(activation, []) for activation in usual * _directions(attrs)]
            yield _with_slots(attrs, [*plainly[:position], slot, *plainly[position + 1 :]])
    for position, (activation, values) in enumerate(slots):
        plain = usual[position % len(usual)]
        options: list[Slot] = [(plain, [])] if activation != plain else []
        if None in values:
            options.append((activation, [0.5 if value is None else value for value in values]))
        # If any unusual activation shows the failure, reduce to the first, so that the cause gets one name.
        earlier = _NAMES[: _NAMES.index(activation)] if activation != plain else []
        options += [(other, [0.5] * len(ACTIVATIONS[other].defaults)) for other in earlier if other != plain]
        for option in options:
            yield _with_slots(attrs, [*slots[:position], option, *slots[position + 1 :]])


def _traits(name: str, attrs: Attrs) -> Iterator[str]:
    skipped = ("hidden_size", "activations", *_PARAMETERS)
    yield from plain_traits({key: value for key, value in attrs.items() if key not in skipped}, _DEFAULTS)
    if attrs.get("clip") == 0:
        yield "clip=0"
    if "hidden_size" not in attrs:
        yield "no hidden_size"
    usual = USUAL_ACTIVATIONS[name]
    if not any(values for _, values in _slots(attrs)):
        yield from (f"unused {key}" for key in _PARAMETERS if key in attrs)
    for position, (activation, values) in enumerate(_slots(attrs)):
        if activation != usual[position % len(usual)]:
            yield "activations"
            if activation not in ("Sigmoid", "Tanh"):
                yield f"activations={activation}"
            if None in values:
                yield "default alpha or beta"


_RULES = {
    "LSTM": "Gates are ordered i, o, f, c and peepholes i, o, f.",
    "GRU": "Gates are ordered z, r, h.",
    "RNN": "Ht = f(Xt*W' + Ht-1*R' + Wb + Rb).",
}
_SHARED_RULE = (
    " Each step follows the operator's equations; `clip` limits the input of the activations, "
    "`sequence_lens` limits each row, and alphas and betas are consumed in the order of the activations, "
    "with the defaults of the operators of the same name. An empty dimension gives empty outputs."
)

OPS = [
    Op(
        name,
        kernel,
        partial(_draw, name),
        _RULES[name] + _SHARED_RULE,
        structural=(4,),
        axes=partial(_axes, name),
        batch=_batch,
        shapes=_shapes,
        simpler=partial(_simpler, name),
        traits=partial(_traits, name),
        since=7,
    )
    for name, kernel in (("LSTM", recurrent.lstm), ("GRU", recurrent.gru), ("RNN", recurrent.rnn))
]
