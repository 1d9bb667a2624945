"""Well-scaled cases of one operator, drawn by its own description, at a small size or at a real one."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple
from zlib import crc32

import numpy as np

from onnxfuzz.case.model import Attrs, DType, Options, Shape
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.builder import Builder, DeadEnd
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.bounds import tensors_in
from onnxfuzz.kernels.dtypes import BY_NAME, FORMATS
from onnxfuzz.kernels.errors import CannotJudge, NoKernel, TooLarge, results_within
from onnxfuzz.ops.description import OLDEST_OPSET, Call, Role, Value
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET

REAL = 4096
"""The terms in a sum of real size, and the elements of a real tensor where there is no sum."""
_EVERYTHING = Support(opsets=range(OLDEST_OPSET, NEWEST_OPSET + 1), dtypes=frozenset(BY_NAME))
_MOST_ELEMENTS = {False: 1024, True: 40 * REAL}
"""The most elements in one operand, at a small size and at a real one."""
_ATTEMPTS = 600


class Use(NamedTuple):
    """What decides the length of a call's sums. An omitted operand has the shape ()."""

    shapes: Sequence[Shape]
    attrs: Attrs
    literals: Sequence[Sequence[int]]
    """The values of each short integer operand, such as axes."""

    @property
    def x(self) -> Shape:
        return self.shapes[0]

    def along(self, default: int) -> int:
        return int(self.x[self.attrs.get("axis", default)])

    def size(self, operand: int, axis: int) -> int:
        return self.shapes[operand][axis] if self.shapes[operand] else 0


def _reduced(use: Use) -> int:
    axes = use.literals[1] or (() if use.attrs.get("noop_with_empty_axes") else range(len(use.x)))
    return prod(use.x[axis] for axis in axes)


def _inner(use: Use) -> int:
    return use.x[-2 if use.attrs.get("transA") and len(use.x) > 1 else -1]


def _contracted(use: Use) -> int:
    left, arrow, kept = use.attrs["equation"].replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    for term, shape in zip(left.split(","), use.shapes, strict=False):
        front, _, back = term.partition("...")
        sizes |= zip(front, shape, strict=False)
        sizes |= zip(back[::-1], shape[::-1], strict=False)
    return prod(n for name, n in sizes.items() if (name not in kept if arrow else left.count(name) > 1))


_TWO_LONG_SIZES = ("STFT", "ConvTranspose", "ConvTransposeWithDynamicPads")
"""These operators draw another size that has to be long before they draw the summed one."""
_POOLS = "AveragePool LpPool QLinearAveragePool"
_TERMS: dict[str, Callable[[Use], int]] = {
    "ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp": _reduced,
    "ReduceProd": _reduced,
    "MatMul Gemm FusedMatMul FusedGemm GroupedMatMul MatMulInteger MatMulInteger16 QLinearMatMul QGemm "
    "MatMulIntegerToFloat DynamicQuantizeMatMul MatMulNBits MatMulBnb4 CDist MoE LinearRegressor "
    "LinearClassifier SVMRegressor SVMClassifier Normalizer SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization com.microsoft.Attention QAttention LSTM GRU RNN DynamicQuantizeLSTM "
    "TfliteLSTM TfliteBidirectionalLSTM BranchwiseRMSNorm": _inner,
    "Einsum": _contracted,
    "Conv FusedConv ConvInteger DeformConv": lambda use: prod(use.shapes[1][1:]),
    "QLinearConv": lambda use: prod(use.shapes[3][1:]),
    "ConvTranspose ConvTransposeWithDynamicPads": lambda use: use.x[1] // use.attrs.get("group", 1),
    "CausalConvWithState": lambda use: use.shapes[1][-1],
    _POOLS: lambda use: prod(use.attrs["kernel_shape"]),
    "GlobalAveragePool GlobalLpPool InstanceNormalization GroupNormalization": lambda use: prod(use.x[2:]),
    "QLinearGlobalAveragePool": lambda use: prod(
        use.x[1:-1] if use.attrs.get("channels_last") else use.x[2:]
    ),
    "Softmax LogSoftmax QLinearSoftmax LpNormalization": lambda use: use.along(-1),
    "LayerNormalization RMSNormalization SimplifiedLayerNormalization": lambda use: prod(
        use.x[use.attrs.get("axis", -1) :]
    ),
    "MeanVarianceNormalization": lambda use: prod(use.x[axis] for axis in use.attrs.get("axes", (0, 2, 3))),
    "BatchNormalization": lambda use: prod(use.x[:1] + use.x[2:]) * use.attrs.get("training_mode", 0),
    "EmbedLayerNormalization QEmbedLayerNormalization": lambda use: use.shapes[2][-1],
    "GatedRMSNorm": lambda use: use.shapes[1][-1],
    "CumSum CumProd": lambda use: use.x[use.literals[1][0]],
    "LogCumSumExp": lambda use: use.along(0),
    "SoftmaxCrossEntropyLoss": lambda use: use.x[1],
    "NegativeLogLikelihoodLoss": lambda use: prod(use.shapes[1]) * (use.attrs.get("reduction") != "none"),
    "DFT": lambda use: min([use.x[(use.literals[2] or [-2])[0]], *use.literals[1]]),
    "STFT": lambda use: max([use.size(2, 0), *use.literals[3]]),
    # The sums of attention run over the keys, those of the cache included.
    "Attention": lambda use: use.size(1, -2) + use.size(4, -2),
    "MultiHeadAttention": lambda use: use.size(1, 1 + (len(use.shapes[1]) == 4)) + use.size(6, -2),
    "GroupQueryAttention": lambda use: max(use.literals[5], default=0) + 1,
    "LinearAttention": lambda use: use.size(1, -1) // use.attrs["kv_num_heads"],
}
TERMS = {name: count for names, count in _TERMS.items() for name in names.split()}
"""How many terms a call adds up, for each operator with a sum, by its key or else by its name."""


class WellScaled(Builder):
    """Draws normal data, smaller weights and sizes of 2 to 5. If `real`, some sizes are long instead."""

    def __init__(self, source: Source, opset: int, dtype: DType, real: bool) -> None:
        super().__init__(source, Editor(opset, Options()))
        self.dtype, self.real, self.elements = dtype, real, 8
        self.long_sizes = 0
        """How many more sizes may be long."""

    def size(self, most: int = 1024, least: int = 0) -> int:
        if self.long_sizes and self.rng.random() < 0.25:
            self.long_sizes -= 1
            # DequantizePacked counts blocks of 32 elements or more, and decodes each one in Python.
            return REAL // 32 if self.drawing == "DequantizePacked" else REAL
        return max(least, min(most, self.rng.randint(2, 3 if self.real else 5)))

    def data(self, min_rank: int = 0, max_rank: int = 6) -> Value:
        rank = max(min_rank, min(max_rank, self.rng.randint(1, 4)))
        return self.operand(tuple(self.size() for _ in range(rank)))

    def upstream(self, min_rank: int = 0, max_rank: int = 6) -> Value | None:
        return self.data(min_rank, max_rank) if self.real and self.rng.random() < 0.5 else None

    def operand(self, shape: Shape, dtype: DType | None = None, role: Role = "data") -> Value:
        dtype = self.dtype if dtype is None else dtype
        if prod(shape) > _MOST_ELEMENTS[self.real]:
            raise DeadEnd("the operand is too large")
        if self.drawing.endswith("Attention") and not self.editor.tensors and REAL in shape[:-1]:
            raise DeadEnd("long queries need a mask of millions of elements")
        if dtype not in FORMATS or role == "positive":
            values = self.source.values.draw(shape, dtype, "positive" if role == "positive" else "unit")
        else:
            scale = max(shape, default=1) ** -0.5 if role == "weight" else 1.0
            normal = np.random.default_rng(self.rng.getrandbits(32)).standard_normal(shape, np.float32)
            values = np.asarray(normal * scale).astype(dtype)
        return self.leaf(values, role == "data")

    def example(self, op: str) -> Example | None:
        """One draw, or None if it is not of the wanted size."""
        self.drawing, self.long_sizes = op, self.real * (2 if OPS[op].name in _TWO_LONG_SIZES else 1)
        call = OPS[op].draw(self)
        if self.real and OPS[op].name in _POOLS.split():
            call = _with_whole_window(call)
        terms = TERMS.get(op) or TERMS.get(OPS[op].name)
        if self.real and terms and terms(self._use(call)) < REAL:
            return None
        try:
            self.add(op, *call)
        except (NoKernel, TooLarge, DeadEnd):
            raise
        except CannotJudge:
            # A call that the kernel declines stays, so that its spoils count as missed.
            self.editor.nodes.append(self.wire(op, *call))
            self.expected.attempt(self.editor.nodes[-1])
        example = self.seal()
        results = [tensor for x in example.expected.outputs or () for tensor in tensors_in(x)]
        operands = [
            tensor for name in example.case.tensors() for tensor in tensors_in(self.expected.values[name])
        ]
        return example if not self.real or any(x.size >= REAL for x in operands + results) else None

    def _use(self, call: Call) -> Use:
        operands = [*call.inputs, *[None] * 8]
        arrays = [x and self.editor.tensors.get(x.name) for x in operands]
        literals = [
            x.ravel().tolist() if isinstance(x, np.ndarray) and x.dtype.kind == "i" and x.size < 9 else []
            for x in arrays
        ]
        return Use([x.shape if x else () for x in operands], call.attrs, literals)


def _with_whole_window(call: Call) -> Call:
    """Widen a pool's window to the whole input, since the pools' descriptions draw only short windows."""
    assert call.inputs[0] is not None
    shape = call.inputs[0].shape
    kept = {name: value for name, value in call.attrs.items() if name in ("p", "channels_last")}
    return call._replace(
        attrs=kept | {"kernel_shape": shape[1:-1] if kept.get("channels_last") else shape[2:]}
    )


def data_dtypes(op: str) -> list[DType]:
    return Source(0, [op], _EVERYTHING).newest_dtypes(op)


def examples(op: str, dtype: DType, real: bool, newest_opset: int, seed: int) -> Iterator[Example]:
    """Cases with data of `dtype`. They use the newest opset up to `newest_opset`, if one has the operator."""
    source = Source(crc32(f"{op} {dtype} {real} {seed}".encode()), [op], _EVERYTHING)
    opsets = [opset for opset in source.opsets if dtype in source.dtypes(op, opset)]
    opset = max([each for each in opsets if each <= newest_opset] or opsets)
    for _ in range(_ATTEMPTS):
        try:
            with np.errstate(all="ignore"), results_within(256 * REAL):
                example = WellScaled(source, opset, dtype, real).example(op)
        except (CannotJudge, ValueError):
            # A description may not be able to use a size that is longer than it asked for.
            continue
        if example is not None:
            yield example
