"""The two baselines of `planted.py`, which runs this file under the sanitizer runtime.

`bytes` is atheris, guided by the C kernels' counters, and reads every choice and tensor from its bytes.
`normal` makes the same choices at random and fills tensors from a normal distribution. Both can reach every
dtype and attribute, have ranks up to 4 and sizes up to 16, and run under the same sanitizers as onnxfuzz.
Both are also handed the clean kernel as a reference, and compare by `allclose`, or exactly for integers.
"""

import math
import os
import sys
import time
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from onnxfuzz.case.model import Array, Node, Shape
from onnxfuzz.case.tflite_ops import DIV, FUSED_LIMITS
from onnxfuzz.native.calls import ACTIVATIONS, SYMBOLS, plan
from onnxfuzz.native.library import Library

T = TypeVar("T")
DETECTED = 77
RTOL, ATOL = 1e-3, 1e-5
Drawn = tuple[Node, dict[str, Array]]


class Chooser(Protocol):
    def integer(self, low: int, high: int) -> int: ...
    def tensor(self, shape: Shape, dtype: str) -> Array: ...


class Bytes:
    def __init__(self, provider: Any) -> None:
        self.provider = provider

    def integer(self, low: int, high: int) -> int:
        return int(self.provider.ConsumeIntInRange(low, high))

    def tensor(self, shape: Shape, dtype: str) -> Array:
        """Fill a tensor from the bytes, then with ones, as zeros would make most divisions undefined."""
        values = np.ones(math.prod(shape), dtype)
        data = self.provider.ConsumeBytes(values.nbytes)
        values.view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
        return values.reshape(shape)


class Normal:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def integer(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def tensor(self, shape: Shape, dtype: str) -> Array:
        values = self.random.standard_normal(shape)
        if "int" in dtype:
            values = np.round(30 * (np.abs(values) if dtype[0] == "u" else values))
        return np.asarray(values).astype(dtype)


def pick(chooser: Chooser, options: Sequence[T]) -> T:
    return options[chooser.integer(0, len(options) - 1)]


def draw_div(chooser: Chooser) -> Drawn:
    op, dtype = pick(chooser, [key for key in SYMBOLS if key[0] != "LSTM"])
    rank = chooser.integer(0, 4)
    out = [chooser.integer(1, 16 if rank < 3 else 6) for _ in range(rank)]
    shapes = [tuple(n if chooser.integer(0, 3) else 1 for n in out[pick(chooser, (0, 0, 1)) :]) for _ in "ab"]
    attrs: dict[str, Any] = {}
    if op == DIV:
        limits = np.iinfo(dtype)
        attrs["activation"] = pick(chooser, list(FUSED_LIMITS))
        for side in "aby":
            attrs[f"{side}_scale"] = 2.0 ** chooser.integer(-8, 2)
            attrs[f"{side}_zero_point"] = chooser.integer(limits.min, limits.max)
    tensors = {name: chooser.tensor(shape, dtype) for name, shape in zip("ab", shapes, strict=True)}
    return Node(op, ("a", "b"), ("y",), attrs), tensors


def draw_lstm(chooser: Chooser) -> Drawn:
    steps, batch, width, hidden = (chooser.integer(1, most) for most in (4, 4, 16, 16))
    direction, layout = pick(chooser, ("forward", "reverse", "bidirectional")), chooser.integer(0, 1)
    attrs: dict[str, Any] = {"direction": direction, "layout": layout, "input_forget": chooser.integer(0, 1)}
    count = 1 + (direction == "bidirectional")
    if chooser.integer(0, 1):
        attrs["clip"] = chooser.integer(1, 16) / 4
    if chooser.integer(0, 1):
        attrs["activations"] = [pick(chooser, ACTIVATIONS) for _ in range(3 * count)]
        for key in ("activation_alpha", "activation_beta"):
            attrs[key] = chooser.tensor((chooser.integer(0, 6),), "float32").tolist()
    state = (batch, count, hidden) if layout else (count, batch, hidden)
    x = (batch, steps, width) if layout else (steps, batch, width)
    shapes: dict[str, Shape] = {"x": x, "w": (count, 4 * hidden, width), "r": (count, 4 * hidden, hidden)}
    optional = {"b": (count, 8 * hidden), "h": state, "c": state, "p": (count, 3 * hidden)}
    shapes |= {name: shape for name, shape in optional.items() if chooser.integer(0, 1)}
    outputs = tuple(name if chooser.integer(0, 3) else "" for name in ("y", "y_h", "y_c"))
    tensors = {}
    if chooser.integer(0, 1):
        tensors["lens"] = np.array([chooser.integer(0, steps) for _ in range(batch)], np.int32)
    tensors |= {name: chooser.tensor(shape, "float32") for name, shape in shapes.items()}
    inputs = tuple(name if name in tensors else "" for name in ("x", "w", "r", "b", "lens", "h", "c", "p"))
    return Node("LSTM", inputs, outputs, attrs), tensors


def differs(faulty: Library, clean: Library, target: str, chooser: Chooser) -> bool:
    constants = "b" * chooser.integer(0, 1)
    node, tensors = draw_div(chooser) if target == "div" else draw_lstm(chooser)
    (call,), specs = plan([node], {name: (x.dtype, x.shape) for name, x in tensors.items()}, set(constants))
    expected, actual = dict(tensors), dict(tensors)
    undefined, refused = clean.call(call, expected, specs), faulty.call(call, actual, specs)
    if undefined or refused:
        return not undefined
    return not all(
        np.allclose(actual[name], expected[name], RTOL, ATOL, equal_nan=True)
        if specs[name][0].kind == "f"
        else np.array_equal(actual[name], expected[name])
        for name in filter(None, node.outputs)
    )


def main() -> None:
    tool, target, faulty_path, clean_path, seed, limit = sys.argv[1:]
    if tool == "bytes":
        import atheris
    faulty, clean = Library(faulty_path, 0xA5), Library(clean_path, 0xA5)
    np.seterr(all="ignore")

    def attempt(chooser: Chooser) -> None:
        if differs(faulty, clean, target, chooser):
            os._exit(DETECTED)
        if time.process_time() > float(limit):
            os._exit(0)

    if tool == "bytes":
        flags = ["baseline", f"-seed={seed}", "-max_len=4096", "-len_control=0", "-detect_leaks=0"]
        atheris.Setup(flags, lambda data: attempt(Bytes(atheris.FuzzedDataProvider(data))))
        atheris.Fuzz()
    normal = Normal(int(seed))
    while True:
        attempt(normal)


if __name__ == "__main__":
    main()
