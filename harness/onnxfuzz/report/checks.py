"""The assertions of a reproducer. They fail on what the engine returned, and pass on any allowed result."""

from collections.abc import Sequence

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array
from onnxfuzz.kernels.bounds import Bounds, Parts, tensor_pairs
from onnxfuzz.report.numbers import rounded_up, roundest
from onnxfuzz.report.source import array_source, assignment, dtype_source, value_source
from onnxfuzz.report.values import narrowed, plain

_MAX_ELEMENTS = 48
_SAMPLE = 8
"""A script checks at most this many elements of an output, starting with the first wrong ones."""


def checks(expected: Sequence[Bounds], actual: Sequence[Array] | None, every: bool) -> list[str]:
    """Return the assertions for the first wrong output only, so that the script stays short.

    If no output is wrong, they check the first output, or all of them if `every` is set.
    """
    if actual is not None and len(actual) != len(expected):
        return [f'assert len(outputs) == {len(expected)}, f"got {{len(outputs)}} outputs"']
    return _of_several("outputs", expected, actual, every)


def _of_several(
    name: str, expected: Sequence[Bounds], actual: Sequence[Array] | None, every: bool
) -> list[str]:
    for index, (bounds, value) in enumerate(zip(expected, actual or (), strict=False)):
        if _is_wrong(bounds, value):
            return _of_value(f"{name}[{index}]", bounds, value)
    chosen = enumerate(expected if every else expected[:1])
    return [line for index, bounds in chosen for line in _of_value(f"{name}[{index}]", bounds, None)]


def _is_wrong(bounds: Bounds, value: Array) -> bool:
    return any(
        (part.dtype, part.shape) != (got.dtype, got.shape) or not part.contains(got).all()
        for _, part, got in tensor_pairs(bounds, value)
    )


def _of_value(name: str, bounds: Bounds, actual: Array | None) -> list[str]:
    if actual is not None and (actual.dtype, actual.shape) != (bounds.dtype, bounds.shape):
        actual = None
    if not isinstance(bounds, Parts):
        return _of_tensor(name, bounds, actual)
    parts = None if actual is None else containers.parts(actual)
    match containers.kind_of(bounds.dtype):
        case "optional" if bounds.parts:
            return [
                f"assert {name} is not None",
                *_of_value(name, bounds.parts[0], parts[0] if parts else None),
            ]
        case "optional":
            return [f"assert {name} is None, {name}"]
        case "map":
            keys, held = bounds.parts
            return [
                *assignment("keys", value_source(keys.pick())),
                f"assert sorted({name}) == list(keys), {name}",
                f"values = np.array([{name}[key] for key in keys], {dtype_source(held.dtype)})",
                *_of_value("values", held, parts[1] if parts else None),
            ]
    length = f'assert len({name}) == {bounds.size}, f"got a sequence of {{len({name})}}"'
    return [length, *_of_several(name, bounds.parts, parts, actual is None)]


def _of_tensor(name: str, bounds: Bounds, actual: Array | None) -> list[str]:
    dtype = dtype_source(bounds.dtype)
    low, high = narrowed(bounds)
    small, own_type = bounds.size <= _MAX_ELEMENTS, bounds.dtype.isbuiltin == 1 and not bounds.dtype.hasobject
    if small and own_type and np.array_equal(low, high, equal_nan=bounds.is_float):
        return [
            *assignment("expected", array_source(high)),
            f"np.testing.assert_array_equal({name}, expected, strict=True)",
        ]
    lines = [
        f"y = np.asarray({name}{', object' * bounds.dtype.hasobject})",
        f'assert y.dtype == {dtype} and y.shape == {bounds.shape}, f"got {{y.dtype}} {{y.shape}}"',
    ]
    if not small:
        wrong = np.flatnonzero(~bounds.contains(actual)) if actual is not None else ()
        places = [int(at) for at in wrong[:_SAMPLE]] or list(range(_SAMPLE))
        lines.append(f"y = y.reshape(-1)[{places}]  # a sample of its {bounds.size} elements")
        low, high = low.reshape(-1)[places], high.reshape(-1)[places]
        actual = None if actual is None else actual.reshape(-1)[places]
    if bounds.dtype.isbuiltin == 2:
        low, high, actual = plain(low), plain(high), None if actual is None else plain(actual)
        lines.append(f"y = y.astype({dtype_source(low.dtype)})")
    return lines + _of_elements(low, high, actual)


def _of_elements(low: Array, high: Array, actual: Array | None) -> list[str]:
    floats = low.dtype.kind == "f"
    if np.array_equal(low, high, equal_nan=floats):
        return [*assignment("expected", array_source(high)), "np.testing.assert_array_equal(y, expected)"]
    if floats and (close := _as_tolerance(low, high, actual)):
        return close
    inside = "(low <= y) & (y <= high)"
    if floats and np.isnan(low).any():
        inside += " | np.isnan(y) & np.isnan(low)"
    if floats and (np.isneginf(low) & np.isposinf(high)).any():
        inside += " | (low == -np.inf) & (high == np.inf)"
    return [
        "# Any result from low to high is right.",
        *assignment("low", array_source(low)),
        *assignment("high", array_source(high)),
        f'assert np.all({inside}), f"got {{y}}, expected from {{low}} to {{high}}"',
    ]


def _as_tolerance(low: Array, high: Array, actual: Array | None) -> list[str]:
    """Return a call of `assert_allclose`, if one tolerance accepts every allowed result and still shows the
    bug. Otherwise return no lines.
    """
    low, high = low.astype(np.float64), high.astype(np.float64)
    exact = (low == high) | (np.isnan(low) & np.isnan(high))
    with np.errstate(all="ignore"):
        if not np.isfinite(high - low)[~exact].all():
            return []
        middle = np.array(
            [
                hi if same else roundest(lo, hi)
                for lo, hi, same in zip(low.flat, high.flat, exact.flat, strict=True)
            ]
        )
        middle = middle.reshape(low.shape)
        error = np.where(exact, 0, np.maximum(middle - low, high - middle))
        for name, largest in (
            ("rtol", np.max(error / np.abs(middle), where=~exact, initial=0)),
            ("atol", error.max()),
        ):
            if not 0 < largest < 0.1:
                continue
            tolerance = {"rtol": 0, "atol": 0, name: rounded_up(float(largest) * 1.01)}
            if actual is None or not np.allclose(actual, middle, equal_nan=True, **tolerance):
                arguments = f"rtol={tolerance['rtol']:g}" + f", atol={tolerance['atol']:g}" * (name == "atol")
                return [
                    *assignment("expected", array_source(middle)),
                    f"np.testing.assert_allclose(y, expected, {arguments})  # allows for rounding",
                ]
    return []
