"""onnxruntime's small operators, and its forerunners of standard ones."""

from functools import partial

from onnxfuzz.kernels import fusions, quantisation, utilities
from onnxfuzz.kernels.dtypes import FLOAT32, INT8, INT16, INT32, UINT8, UINT16
from onnxfuzz.ops import transposed
from onnxfuzz.ops.attention import LINEAR_RULE, draw_linear
from onnxfuzz.ops.description import Call, Site
from onnxfuzz.ops.drawing import draw_unary, maybe, spelled
from onnxfuzz.ops.heads import whole_numbers
from onnxfuzz.ops.integer_products import scale, zero_point
from onnxfuzz.ops.vendor import BYTES, FLOATS, vendor
from onnxfuzz.ops.windows import simpler_window, window_traits

_CONV_TRANSPOSE = next(op for op in transposed.OPS if op.name == "ConvTranspose")
_ANY = {"T": "float float16 double bool int8 int16 int32 int64 uint8 uint16 uint32 uint64"}
_LEVELS = f"{BYTES} int16 uint16 int4 uint4"


def _draw_distances(site: Site) -> Call:
    a = site.data(2, 2)
    return Call(
        [a, site.operand((site.size(9), a.shape[1]))],
        {"metric": site.rng.choice(("sqeuclidean", "euclidean"))},
    )


def _draw_inverse(site: Site) -> Call:
    size = site.size(6, 1)
    return Call([site.operand((*(site.size(3) for _ in range(site.rng.randrange(3))), size, size))], {})


def _draw_expand(site: Site) -> Call:
    x = site.data(0, 5)
    return Call([x, site.literal(site.rng.randint(-len(x.shape) - 1, len(x.shape)), INT32)], {})


def _draw_unfold(site: Site) -> Call:
    x = site.data(1, 4)
    x = x if all(x.shape) else site.operand(tuple(size or 1 for size in x.shape))
    axis = site.rng.randrange(len(x.shape))
    attrs = {"dim": spelled(site, axis, len(x.shape)), "size": site.size(min(x.shape[axis], 9), 1)}
    return Call([x], attrs | maybe(site, 0.6, step=range(1, 5)))


def _draw_unique(site: Site) -> Call:
    return Call([site.literal(whole_numbers(site, (site.size(20),), 0, 6), site.dtype)], {}, (True,) * 3)


def _draw_repeats(site: Site) -> Call:
    scores = site.operand((site.size(3), site.size(5, 1)), FLOAT32)
    ids = site.literal(whole_numbers(site, (scores.shape[0], site.size(9)), 0, scores.shape[1] - 1))
    return Call([ids, scores], {"ngram_size": site.rng.randint(1, 4)})


def _draw_hash(site: Site) -> Call:
    x = site.operand(tuple(site.size(5) for _ in range(site.rng.randrange(3))), role="weight")
    return Call([x], maybe(site, 0.6, seed=(1, 42, 2**31 - 1), positive=(0, 1)))


def _draw_conv_transpose(site: Site) -> Call:
    (x, weights, *bias), attrs, _ = _CONV_TRANSPOSE.draw(site)
    rank = len(x.shape) - 2 if x else 0
    # Its pads are an input, and it has no output_shape.
    kept = {name: value for name, value in attrs.items() if name not in ("pads", "auto_pad", "output_shape")}
    return Call([x, weights, site.literal(attrs.get("pads", (0,) * 2 * rank)), *bias], kept)


def _draw_grid(quantises: bool, site: Site) -> Call:
    rng, x = site.rng, site.data()
    rank = len(x.shape)
    attrs = maybe(site, 0.4 * (rank > 1), axis=range(-rank, rank))
    shape = (x.shape[attrs["axis"]],) if attrs else ()
    stored = rng.choice((UINT8, INT8, UINT16, INT16)) if quantises else x.dtype
    zero = zero_point(site, stored, shape) if stored != INT32 and rng.random() < 0.85 else None
    return Call([x, scale(site, shape, 1, x.dtype if quantises else FLOAT32), zero], attrs)


OPS = [
    vendor(
        "CDist",
        utilities.distances,
        _draw_distances,
        "The result is the distance from each row of A to each row of B.",
        "A:T B:T -> C:T",
        {"T": "float double"},
    ),
    vendor(
        "Inverse",
        utilities.inverse,
        _draw_inverse,
        "The result is the inverse of each matrix.",
        "X:T -> Y:T",
        {"T": "float float16 double"},
    ),
    vendor(
        "ExpandDims",
        utilities.expand_dims,
        _draw_expand,
        "The result is X with an axis of size 1 inserted.",
        "X:T axis:int32 -> Y:T",
        _ANY,
        structural=(1,),
    ),
    vendor(
        "UnfoldTensor",
        utilities.unfold,
        _draw_unfold,
        "The result holds, in a new last axis, the slices of the given size that start a step apart along "
        "dim.",
        "input:T -> output:T",
        _ANY,
    ),
    vendor(
        "Unique",
        utilities.unique,
        _draw_unique,
        "The results are the distinct values in the order that they first occur, each element's index among "
        "them, and their counts.",
        "x:T -> y:T idx:int64 counts:int64",
        _ANY,
        structural=(0,),
        dynamic=True,
    ),
    vendor(
        "NGramRepeatBlock",
        utilities.block_repeats,
        _draw_repeats,
        "A score becomes -inf where its token, added to input_ids, would repeat an n-gram.",
        "input_ids:int64 scores:float -> scores_out:float",
        {},
        structural=(0,),
    ),
    vendor(
        "MurmurHash3",
        utilities.murmur_hash,
        _draw_hash,
        "The result is MurmurHash3_x86_32 of each element.",
        "X:T1 -> Y:T2",
        {"T1": "float double int32 int64 uint32 uint64", "T2": "int32 uint32"},
        structural=(0,),
    ),
    vendor(
        "SampleOp",
        lambda x: x,
        draw_unary,
        "The result is X.",
        "X:T -> Y:T",
        {"T": "float float16 double int32 int64 uint32 uint64"},
    ),
    vendor(
        "ConvTransposeWithDynamicPads",
        utilities.conv_transpose,
        _draw_conv_transpose,
        "The result is that of ConvTranspose with these pads.",
        "X:T W:T Pads?:int64 B?:T -> Y:T",
        {"T": "float float16 double"},
        like=("ConvTranspose", fusions.STANDARD_OPSET),
        structural=(2,),
        simpler=simpler_window,
        traits=window_traits,
    ),
    vendor(
        "LinearAttention",
        utilities.linear_attention,
        partial(draw_linear, extended=False),
        LINEAR_RULE,
        "query:T key:T value:T past_state?:S decay?:T beta?:T -> output:T present_state:S",
        {"T": FLOATS, "S": FLOATS},
        like=("LinearAttention", 27),
    ),
    vendor(
        "QuantizeLinear",
        lambda *operands, **attrs: quantisation.quantize(*operands, **attrs),
        partial(_draw_grid, True),
        "The result is that of the standard QuantizeLinear.",
        "x:T1 y_scale:T1 y_zero_point?:T2 -> y:T2",
        {"T1": "float float16", "T2": _LEVELS},
        like=("QuantizeLinear", 13),
    ),
    vendor(
        "DequantizeLinear",
        lambda *operands, **attrs: quantisation.dequantize(*operands, **attrs),
        partial(_draw_grid, False),
        "The result is that of the standard DequantizeLinear.",
        "x:T1 x_scale:T2 x_zero_point?:T1 -> y:T2",
        {"T1": f"{_LEVELS} int32", "T2": "float float16"},
        like=("DequantizeLinear", 13),
    ),
]
