"""What onnxruntime's optimisers may lose when they trade accuracy for speed.

Each rewrite widens a node's result to hold both the exact one and that of the rewritten node, as the runtime
may rewrite some nodes and not others.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case, Graph, Node
from onnxfuzz.engines.ort_trades.saturation import conv_loss, matmul_loss, may_saturate, mixes_signs
from onnxfuzz.kernels.arithmetic import add, clamp, corners, magnitude, mul
from onnxfuzz.kernels.blocked import through_int8
from onnxfuzz.kernels.bounds import Bounds, either
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, FORMATS, INT8, LIMITS, NAMES, STRING, DType
from onnxfuzz.kernels.fusions import fast_gelu, tanh_gate
from onnxfuzz.kernels.integer_products import dynamic_quantize, unstacked
from onnxfuzz.kernels.quantisation import dequantize
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.ops.evaluate import Expected

_PRODUCTS = frozenset({"MatMul", "Gemm", "Conv", "ConvTranspose"})
_CASTS = frozenset({"Cast", "CastLike"})
_GELUS = frozenset({"Erf", "Gelu", "com.microsoft.Gelu", "com.microsoft.BiasGelu"})
_AFFECTED = _PRODUCTS | _CASTS | _GELUS | {"DequantizeLinear", "com.microsoft.DequantizeLinear"}

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
_FAR = 12
"""How many nodes back a region is widened in search of conversions."""
_BLOCK = 32
"""The block size that onnxruntime gives weights that have none."""


def loosened(model: Graph, y: Any, node: Node, kernel: Callable[..., Any], so_far: Expected) -> Any:
    """Widen a node's result to allow for the chosen rewrites. This is the amendment for `Step.NODE`."""
    if node.key not in _AFFECTED:
        return y
    return Flow(so_far.values, so_far.makers, model).loosened(node, y, kernel)


def leading_up(case: Case, places: Iterable[int]) -> list[str]:
    """Return the results that `Flow` inspects upstream of these nodes, as far as the furthest conversion."""
    nodes, names = case.graph.nodes, list[str]()
    affected = [nodes[index] for index in places if nodes[index].key in _AFFECTED]
    if not affected or not (case.options.lossy or case.options.settings):
        return names
    makers = {name: node for node in nodes for name in node.outputs}
    for name in [name for node in affected for name in node.inputs[:2]]:
        passed: list[str] = []
        while (node := makers.get(name)) and node.inputs and node.key not in _PRODUCTS and len(passed) < _FAR:
            passed.append(name)
            if node.op in (*_CASTS, _Q, _DQ):
                names += passed
            name = node.inputs[0]
    return list(dict.fromkeys(names))


class _Grid(NamedTuple):
    """A quantisation grid, of the values (level - zero) * scale.

    The scale and the zero point are scalars, or broadcast to a tensor along one axis.
    """

    scale: Array
    zero: Array
    dtype: DType


class Flow(NamedTuple):
    """The nodes and values evaluated so far, and the whole model that they are part of."""

    values: Mapping[str, Bounds]
    makers: Mapping[str, Node]
    model: Graph

    def loosened(self, node: Node, y: Any, kernel: Callable[..., Any]) -> Any:
        """Widen a node's result `y` under the chosen readings. `kernel` evaluates it on other operands."""
        if node.key in _CASTS:
            return self._skipped(node, y, _CASTS, "lossy-skipped-cast")
        if not y.is_float:
            return y
        if node.key in _GELUS:
            return either(y, self._by_tanh(node)) if chosen("lossy-tanh-gelu") else y
        if node.op == _DQ:
            return self._skipped(node, self._merged(node, y), {_Q}, "lossy-skipped-round-trip")
        return self._product(node, y, kernel)

    def _by_tanh(self, node: Node) -> Bounds:
        x, *bias = (self.values[name] for name in node.inputs)
        if node.op != "Erf":
            return fast_gelu(x, *bias)
        # Inside a Gelu, its operand is x / sqrt(2).
        return tanh_gate(mul(x, Bounds.scalar(sqrt(2), x.dtype)))

    def _skipped(self, node: Node, y: Bounds, kinds: Container[str], reading: str) -> Bounds:
        """Widen `y` to allow for consecutive conversions being replaced by one."""
        for _, x in self._row(node, kinds):
            if STRING not in (x.dtype, y.dtype) and chosen(reading):
                y = either(y, convert(x, y.dtype))
        return y

    def _row(self, last: Node, kinds: Container[str]) -> Iterator[tuple[Node, Bounds]]:
        """Yield the conversions just before `last`, nearest first.

        Each comes with its operand, in the layout of the operand of `last`. Transposes, which an optimiser
        moves, and no-op nodes, which it removes, may lie between them.
        """
        name = last.inputs[0]
        axes = np.arange(self.values[name].ndim)
        for node in self._upstream(name):
            x = self.values[node.inputs[0]]
            if node.op in kinds:
                yield node, x.moved(partial(np.transpose, axes=axes))
            elif node.key == "Transpose":
                axes = np.array(node.attrs.get("perm", range(x.ndim)[::-1]), int)[axes]
            elif not _same(x, self.values[name]):
                return
            name = node.inputs[0]

    def _product(self, node: Node, y: Bounds, kernel: Callable[..., Bounds]) -> Bounds:
        sources = [self._dequantiser(name) for name in node.inputs[:2]]
        operands = [self.values[name] if name else None for name in node.inputs]
        a, b = (self.values[name] for name in node.inputs[:2])
        if sources[1] and node.op in ("MatMul", "Gemm") and chosen("lossy-int8-blocks"):
            block = sources[1].attrs.get("block_size") or _BLOCK
            flipped = node.attrs.get("transA")
            coarse = through_int8(a.moved(np.transpose) if flipped else a, min(block, max(a.size, 1)))
            made = kernel(coarse.moved(np.transpose) if flipped else coarse, *operands[1:])
            # The levels are multiplied with an offset of up to 256 still in them, which is subtracted in
            # floats.
            step = magnitude(self.values[sources[1].inputs[1]]).max(initial=0)
            lost = np.asarray(magnitude(a).sum() * step * 256 * 4 * FORMATS[FLOAT32].unit)
            y = either(y, add(made, Bounds(-lost, lost, made.dtype)) if np.isfinite(lost) else made)
        data = self._grid(sources[0], a)
        if data is None or data.scale.size != 1:
            return y
        weights = self._grid(sources[1], b)
        grids = [(b, weights)] if weights else []
        rewritable = (node.op != "MatMul" or b.ndim == 2) and _is_requantised(node, self.model)
        if rewritable and chosen("lossy-quantised-weights"):
            if b.dtype == FLOAT32 and not self._is_dequantised(node.inputs[1]):
                grids.append(_quantised_weights(b))
            for w, grid in grids:
                biases = [
                    bias if bias is None or self._is_dequantised(name) else _on_products(bias, data, grid)
                    for name, bias in zip(node.inputs[2:], operands[2:], strict=True)
                ]
                made = kernel(a, w, *biases)
                if node.op == "MatMul":  # With the Add that follows, it becomes a Gemm.
                    made = add(made, _on_products(Bounds.scalar(0, y.dtype), data, grid))
                y = either(y, made)
        merged = bool(sources[0] and self._is_merged(sources[0]))
        for w, grid in grids if node.op != "ConvTranspose" else ():
            # On a merged grid, the data may have any level.
            left, right = (
                Bounds.anything(a.shape, data.dtype) if merged else _levels(a, data),
                _levels(w, grid),
            )
            if mixes_signs(left, right) if merged else may_saturate(left, right):
                y = _saturated(node, y, left, data, right, grid)
        return y

    def _is_dequantised(self, name: str) -> bool:
        return name in self.makers and self.makers[name].op == _DQ

    def _upstream(self, name: str) -> Iterator[Node]:
        """The nodes that lead to a value through their first inputs, nearest first."""
        while (node := self.makers.get(name)) is not None and node.inputs and node.inputs[0] in self.values:
            yield node
            name = node.inputs[0]

    def _dequantiser(self, name: str) -> Node | None:
        """Find the DequantizeLinear that feeds a value.

        Optimisers move it past nodes that rearrange or select.
        """
        for node in self._upstream(name):
            if node.op == _DQ:
                return node
            if node.key in _PRODUCTS:
                break
        return None

    def _parameters(self, node: Node, dtype: DType) -> _Grid | None:
        scale, *zero = (self.values[name] for name in node.inputs[1:] if name)
        if (
            dtype not in LIMITS
            or not scale.size
            or not np.isfinite(scale.pick()).all()
            or not scale.pick().all()
        ):
            return None
        offset = zero[0].pick().astype(FLOAT64).ravel() if zero else np.zeros(scale.size)
        return _Grid(scale.pick().astype(FLOAT64).ravel(), offset, dtype)

    def _grid(self, dequantiser: Node | None, x: Bounds) -> _Grid | None:
        """The dequantiser's grid, if `x` still lies on it."""
        grid = dequantiser and self._parameters(dequantiser, self.values[dequantiser.inputs[0]].dtype)
        if grid is None:
            return None
        count = grid.scale.size
        shapes = [(count,) + (1,) * after for after, size in enumerate(x.shape[::-1]) if size == count]
        for shape in [()] if count == 1 else shapes:
            placed = _Grid(grid.scale.reshape(shape), grid.zero.reshape(shape), grid.dtype)
            lo, hi = _steps(x, placed)
            if (lo <= hi).all():
                return placed
        return None

    def _round_trips(self, node: Node) -> list[tuple[Bounds, _Grid]]:
        """Return the operand and grid of each consecutive round trip that ends at `node`, last first."""
        trips = []
        row = [(node, self.values[node.inputs[0]]), *self._row(node, {_Q, _DQ})]
        for (second, levels), (first, x) in zip(row[::2], row[1::2], strict=False):
            grid = self._parameters(second, levels.dtype) if (first.op, second.op) == (_Q, _DQ) else None
            if grid is None or grid.scale.size != 1 or x.dtype != FLOAT32:
                break
            trips.append((x, grid))
        return trips

    def _is_merged(self, node: Node) -> bool:
        return len(self._round_trips(node)) > 1 and chosen("lossy-merged-round-trips")

    def _merged(self, node: Node, y: Bounds) -> Bounds:
        """Widen `y` to allow for consecutive round trips being merged, on a grid over their shared range."""
        if y.dtype != FLOAT32 or not self._is_merged(node):
            return y
        low, high = -np.inf, np.inf
        for count, (x, grid) in enumerate(self._round_trips(node)):
            least, most = LIMITS[grid.dtype]
            ends = sorted(((level - grid.zero) * grid.scale).item() for level in (least, most))
            low, high = max(low, ends[0]), min(high, ends[1])
            if count:
                # Half a step for rounding. The ends move by as much, as the zero point is rounded too.
                half = (high - low) / (most - least) / 2 + (high - low) * 8 * FORMATS[FLOAT32].unit
                y = either(y, add(clamp(x, low, high), Bounds(np.array(-half), np.array(half), FLOAT32)))
        return y


def _is_requantised(product: Node, model: Graph) -> bool:
    """Whether a QuantizeLinear reads the product's result, with no other product between them.

    Release 1.21 rounded the weights without one too, which upstream fixed as a bug (pull request 24537).
    """
    names = set(product.outputs)
    for node in model.all_nodes():
        if node.key not in _PRODUCTS and not names.isdisjoint(node.inputs):
            if node.op == _Q:
                return True
            names.update(node.outputs)
    return False


def _same(a: Bounds, b: Bounds) -> bool:
    """Whether the node that turned `a` into `b` may be a no-op."""
    if a.dtype != b.dtype or a.dtype not in NAMES or a.shape != b.shape:
        return False
    return not ((b.lo > a.lo) | (a.hi > b.hi)).any()


def _quantised_weights(w: Bounds) -> tuple[Bounds, _Grid]:
    """Round float weights to the int8 grid that spans them and 0. Return the result and the grid."""
    levels, scale, zero = dynamic_quantize(w)
    grid = _Grid(scale.pick().astype(FLOAT64), zero.pick().astype(FLOAT64) - 128, INT8)
    return dequantize(levels, scale, zero), grid


def _on_products(bias: Bounds, data: _Grid, weights: _Grid) -> Bounds:
    """Bound a bias that is rounded to an int32 multiple of the product of both scales."""
    half = np.abs(data.scale * weights.scale).ravel() / 2
    half = half if half.shape == bias.shape else np.asarray(half.max())
    rounded = add(bias, Bounds(-half, half, bias.dtype))
    return rounded.undefined_where(~(magnitude(bias) < half * 2.0**32))


def _steps(x: Bounds, grid: _Grid) -> tuple[Array, Array]:
    """Return the lowest and the highest level of the grid within the bounds."""
    lo, hi = corners(np.divide, x, Bounds(grid.scale, grid.scale, FLOAT64))
    return np.ceil(lo - 1e-3) + grid.zero, np.floor(hi + 1e-3) + grid.zero


def _levels(x: Bounds, grid: _Grid) -> Bounds:
    least, most = LIMITS[grid.dtype]
    lo, hi = _steps(x, grid)
    return Bounds(np.fmax(lo, least).astype(grid.dtype), np.fmin(hi, most).astype(grid.dtype), grid.dtype)


def _saturated(node: Node, y: Bounds, a: Bounds, data: _Grid, b: Bounds, weights: _Grid) -> Bounds:
    """Widen a product of dequantised operands. It may be computed on their levels, where pairs saturate."""
    scale = np.broadcast_to(np.abs(data.scale * weights.scale), b.shape)
    if node.op == "Conv":
        loss = conv_loss(a, Bounds(data.zero, data.zero, FLOAT64), b, **node.attrs)
        scale = scale.max(tuple(range(1, b.ndim)), keepdims=True, initial=0).reshape(-1, *(1,) * (b.ndim - 2))
    else:
        left = a.moved(np.transpose) if node.attrs.get("transA") else a
        right, scale = (b.moved(np.transpose), scale.T) if node.attrs.get("transB") else (b, scale)
        left = left if a.ndim > 1 else left[None]
        right, scale = (right, scale) if b.ndim > 1 else (right[:, None], scale[:, None])
        loss, scale = matmul_loss(left, right), scale.max(-2, keepdims=True, initial=0)
    sign = np.sign(data.scale * weights.scale) * node.attrs.get("alpha", 1.0)
    factor = Bounds(scale * sign.min(), scale * sign.max(), y.dtype)
    lost = mul(Bounds(loss.lo, loss.hi, y.dtype), factor)
    return add(y, lost if node.op == "Conv" else unstacked(lost, a, b))
