"""onnxruntime's fused layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxfuzz.case.model import Shape
from onnxfuzz.kernels import fusions, windows
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import INT32
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import draw_unary, maybe, spelled
from onnxfuzz.ops.heads import length, whole_numbers
from onnxfuzz.ops.normalisation import trailing_hazards
from onnxfuzz.ops.vendor import FLOATS, vendor
from onnxfuzz.ops.windows import convolution, simpler_window, window_traits

_EPSILONS = (1e-5, 1e-3, 1e-12, 0.1, 1.0)
_ANY_FLOAT = {"T": f"{FLOATS} double"}
_gelu = partial(vendor, types=_ANY_FLOAT, since=13)
"""onnxruntime expands these into operators of opset 13 where it has no kernel for the dtype."""


def _vector(site: Site, size: int, share: float = 1) -> Value | None:
    return site.operand((size,), role="weight") if site.rng.random() < share else None


def _draw_simplified(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    rank = len(x.shape)
    axis = rank - 1 if rng.random() < 0.6 else rng.randrange(rank)
    attrs = maybe(site, 0.4, epsilon=_EPSILONS) | maybe(site, 0.1, stash_type=(1,))
    attrs |= maybe(site, 1 if axis < rank - 1 else 0.5, axis=(spelled(site, axis, rank),))
    return Call([x, site.operand(x.shape[axis:], role="weight")], attrs, (True, rng.random() < 0.15))


def _draw_skip(vectors: int, site: Site) -> Call:
    rng, x = site.rng, site.data(2, 3)
    skip = site.operand(
        rng.choice((x.shape, x.shape, x.shape[-2:], (1, *x.shape[-2:])[-3:] if x.shape[2:] else x.shape))
    )
    weights = [_vector(site, x.shape[-1], share) for share in (1, 0.6, 0.5)[:vectors]]
    wanted = (True, *(rng.random() < share for share in (0.05, 0.05, 0.4)))
    return Call([x, skip, *weights], maybe(site, 0.7, epsilon=_EPSILONS), wanted)


def tokens(site: Site, weight: Callable[[Shape], Value], *, own_positions: bool) -> list[Value | None]:
    """The operands of EmbedLayerNormalization."""
    rng, hidden = site.rng, site.size(33, 1)
    shape = (site.size(3), length(site))
    segmented = rng.random() < 0.6
    counts = [site.size(9, 1), site.size(4, 1) + shape[1] * (not own_positions), site.size(3, 1)]
    words, positions, segments = (weight((count, hidden)) for count in counts)

    def ids(shape: Shape, table: Value) -> Value:
        return site.literal(whole_numbers(site, shape, 0, table.shape[0] - 1), INT32)

    inputs = [ids(shape, words), ids(shape, segments) if segmented else None, words, positions]
    inputs += [segments if segmented else None, weight((hidden,)), weight((hidden,))]
    kept = np.arange(shape[1]) < whole_numbers(site, (shape[0], 1), 0, shape[1])
    inputs.append(site.literal(kept, INT32) if rng.random() < 0.5 else None)
    inputs.append(ids((rng.choice((1, shape[0])), shape[1]), positions) if own_positions else None)
    return inputs


def _draw_embed(site: Site) -> Call:
    rng = site.rng
    inputs = tokens(site, partial(site.operand, role="weight"), own_positions=rng.random() < 0.35)
    attrs = maybe(site, 0.7, epsilon=_EPSILONS) | maybe(site, 0.4, mask_index_type=(0, 1))
    return Call(inputs, attrs, (True, attrs.get("mask_index_type", 1) == 1, rng.random() < 0.3))


def _draw_biased(share: float, site: Site) -> Call:
    x = site.data(1)
    return Call([x, _vector(site, x.shape[-1], share)], {})


def _draw_matmul(site: Site) -> Call:
    rng, a = site.rng, site.data(1, 4)
    rank = len(a.shape)
    attrs = maybe(site, 0.5, alpha=(0.5, 2.0, -1.0, 0.125, 0.3), transA=(0, 1, 1), transB=(0, 1, 1))
    attrs |= maybe(site, 0.3 * (rank > 2), transBatchA=(0, 1, 1), transBatchB=(0, 1, 1))
    batched = attrs.get("transBatchA") or attrs.get("transBatchB")
    left = fusions.transposed(
        Bounds.anything(a.shape, a.dtype), attrs.get("transA", 0), attrs.get("transBatchA", 0)
    )
    batch = (
        [size if rng.random() < 0.8 else 1 for size in left.shape[:-2]]
        if batched or rng.random() < 0.5
        else []
    )
    rows, columns = (left.shape[-1], site.size(20))[:: -1 if attrs.get("transB") else 1]
    shape = (rows, *batch, columns) if attrs.get("transBatchB") else (*batch, rows, columns)
    vector = not batched and rng.random() < 0.08
    return Call(
        [a, site.operand(left.shape[-1:] if vector else shape, role=rng.choice(("data", "weight")))], attrs
    )


def _activation(site: Site, known: dict[str, tuple[Callable[..., Bounds], int]]) -> tuple[str, list[float]]:
    name = site.rng.choice(list(known))
    return name, sorted(site.rng.choices((0.01, 0.2, 0.5, 1.0, 2.0), k=known[name][1]))


def _draw_gemm(site: Site) -> Call:
    rng, a = site.rng, site.data(2, 2)
    name, parameters = _activation(site, fusions.GEMM_ACTIVATIONS)
    attrs: dict[str, Any] = dict(zip(("activation_alpha", "activation_beta"), parameters, strict=False))
    attrs |= maybe(site, 0.4, alpha=(0.5, 2.0, -1.0), beta=(0.5, 2.0, 0.0), transA=(0, 1), transB=(0, 1))
    (rows, inner), columns = a.shape[:: -1 if attrs.get("transA") else 1], site.size(20)
    b = site.operand((inner, columns)[:: -1 if attrs.get("transB") else 1], role="weight")
    c = site.operand(rng.choice(((), (columns,), (rows, 1), (rows, columns)))) if rng.random() < 0.7 else None
    return Call([a, b, c], {"activation": name, **attrs})


def _draw_conv(site: Site) -> Call:
    rng, (x, shape, attrs) = site.rng, convolution(site)
    z = None
    if rng.random() < 0.35:
        placement = {name: value for name, value in attrs.items() if name not in ("group", "kernel_shape")}
        axes = windows.layout(x.shape[2:], shape[2:], pool=False, **placement)
        z = site.operand((x.shape[0], shape[0], *(axis.windows for axis in axes)))
    if rng.random() < 0.9:
        attrs["activation"], parameters = _activation(site, fusions.CONV_ACTIVATIONS)
        attrs |= {"activation_params": parameters} if parameters else {}
    return Call([x, site.operand(shape, role="weight"), _vector(site, shape[0], 0.6), z], attrs)


_SKIP_OUTPUTS = "-> output:T mean?:float inv_std_var?:float input_skip_bias_sum?:T"
_GELU = "0.5 * x * (1 + erf(x / sqrt(2)))"

OPS = [
    vendor(
        "SimplifiedLayerNormalization",
        fusions.simplified_layer_norm,
        _draw_simplified,
        "The result is that of RMSNormalization, and inv_std_var is the inverse of the root.",
        "X:T scale:V -> Y:V inv_std_var?:float",
        {"T": f"{FLOATS} double", "V": f"{FLOATS} double"},
        domain="",
        hazards=trailing_hazards,
    ),
    vendor(
        "SkipLayerNormalization",
        fusions.skip_layer_norm,
        partial(_draw_skip, 3),
        "The result is LayerNormalization of input + skip + bias over the last axis, with gamma and beta.",
        f"input:T skip:T gamma:T beta?:T bias?:T {_SKIP_OUTPUTS}",
        {"T": FLOATS},
        hazards=trailing_hazards,
    ),
    vendor(
        "SkipSimplifiedLayerNormalization",
        fusions.skip_simplified_layer_norm,
        partial(_draw_skip, 2),
        "The result is RMSNormalization of input + skip + bias over the last axis, with gamma.",
        f"input:T skip:T gamma:T bias?:T {_SKIP_OUTPUTS}",
        {"T": FLOATS},
        hazards=trailing_hazards,
    ),
    vendor(
        "EmbedLayerNormalization",
        fusions.embed_layer_norm,
        _draw_embed,
        "The result is LayerNormalization of the sum of each token's word, position and segment embeddings, "
        "and mask_index is the number of words.",
        "input_ids:int32 segment_ids?:int32 word_embedding:T position_embedding:T segment_embedding?:T "
        "gamma:T beta:T mask?:int32 position_ids?:int32 -> output:T mask_index?:int32 embedding_sum?:T",
        {"T": "float float16"},
        structural=(0, 1, 7, 8),
    ),
    _gelu("Gelu", fusions.bias_gelu, draw_unary, f"The result is {_GELU}.", "X:T -> Y:T"),
    _gelu(
        "BiasGelu",
        fusions.bias_gelu,
        partial(_draw_biased, 1),
        f"With x = A + B, the result is {_GELU}.",
        "A:T B:T -> C:T",
    ),
    _gelu(
        "FastGelu",
        fusions.fast_gelu,
        partial(_draw_biased, 0.6),
        "With x = X + bias, the result is 0.5 * x * (1 + tanh(0.797885 * x + 0.035677 * x^3)).",
        "X:T bias?:T -> Y:T",
    ),
    _gelu(
        "QuickGelu",
        fusions.quick_gelu,
        lambda site: Call([site.data()], maybe(site, 0.7, alpha=(1.0, 1.702, -2.0, 0.5, 0.0))),
        "The result is x * sigmoid(alpha * x).",
        "X:T -> Y:T",
    ),
    vendor(
        "FusedMatMul",
        fusions.fused_matmul,
        _draw_matmul,
        "The result is alpha times the matrix product, after transBatch has moved an operand's first axis "
        "behind its other batch axes, and trans has swapped its last two.",
        "A:T B:T -> Y:T",
        _ANY_FLOAT,
    ),
    vendor(
        "FusedGemm",
        fusions.fused_gemm,
        _draw_gemm,
        "The result is the activation of that of Gemm.",
        "A:T B:T C?:T -> Y:T",
        {"T": "float float16 double"},
        like=("Gemm", fusions.STANDARD_OPSET),
    ),
    vendor(
        "FusedConv",
        fusions.fused_conv,
        _draw_conv,
        "The result is the activation of that of Conv plus Z.",
        "X:T W:T B?:T Z?:T -> Y:T",
        {"T": "float float16 double"},
        like=("Conv", fusions.STANDARD_OPSET),
        simpler=simpler_window,
        traits=window_traits,
    ),
]
