"""onnxruntime's operators on 8-bit tensors."""

from functools import partial
from typing import Any

from onnxfuzz.kernels import elementwise, qlinear
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, INT16, INT32
from onnxfuzz.kernels.fusions import STANDARD_OPSET
from onnxfuzz.ops import integer_products
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import EMPTY_MEAN, INTEGER_OVERFLOW, integer_hazard, maybe, spelled
from onnxfuzz.ops.fusions import tokens
from onnxfuzz.ops.integer_products import (
    byte_type,
    grid,
    levels,
    matrices,
    per_column,
    scale,
    spread,
    zero_point,
)
from onnxfuzz.ops.vendor import BYTES, vendor
from onnxfuzz.ops.windows import image, placement, simpler_window, window_traits


def _grid(site: Site, times: float = 1) -> list[Value | None]:
    """Draw a scale and, usually, a zero point."""
    return [scale(site, (), times), zero_point(site, site.dtype) if site.rng.random() < 0.95 else None]


def _draw_binary(site: Site) -> Call:
    first = site.data()
    a, b = (first, site.partner(first))[:: site.rng.choice((1, -1))]
    return Call([a, *_grid(site), b, *_grid(site), *_grid(site, 2)], {})


def _draw_unary(times: float, site: Site, **choices: Any) -> Call:
    return Call([site.data(), *_grid(site), *_grid(site, times)], maybe(site, 0.7, **choices))


def _draw_softmax(site: Site) -> Call:
    x = site.data(1)
    attrs = maybe(site, 0.7, axis=range(-len(x.shape), len(x.shape))) | {
        "opset": site.rng.choice((11, 13, 13))
    }
    step = site.literal(1 / 256, FLOAT32) if site.rng.random() < 0.6 else scale(site, (), 1 / 16)
    return Call([x, *_grid(site), step, zero_point(site, x.dtype)], attrs)


def _channels_last(site: Site, x: Value) -> Value:
    """A new tensor like `x`, in the other layout."""
    return site.operand((x.shape[0], *x.shape[2:], x.shape[1]))


def _in_any_layout(site: Site, call: Call) -> Call:
    x, attrs = call.inputs[0], maybe(site, 0.6, channels_last=(0, 1, 1, 1))
    x = _channels_last(site, x) if x and attrs.get("channels_last") else x
    return Call([x, *call.inputs[1:]], {**call.attrs, **attrs})


def _window(site: Site, x: Value, dilates: bool) -> dict[str, Any]:
    """Draw a pool's window by the rules of `STANDARD_OPSET`, which these pools follow in any model."""
    opset, site.opset = site.opset, STANDARD_OPSET
    try:
        return placement(site, x.shape[2:], dilates=dilates, ceils=True, pool=True)
    finally:
        site.opset = opset


def _draw_average_pool(site: Site) -> Call:
    x = image(site)
    attrs = _window(site, x, dilates=False) | maybe(site, 0.5, count_include_pad=(0, 1, 1))
    return _in_any_layout(site, Call([x, *_grid(site), *_grid(site)], attrs))


def _draw_global_pool(site: Site) -> Call:
    return _in_any_layout(site, Call([image(site), *grid(site, site.dtype), *grid(site, site.dtype)], {}))


def _draw_max_pool(site: Site) -> Call:
    x = image(site)
    return Call([_channels_last(site, x)], _window(site, x, dilates=True))


def _draw_where(site: Site) -> Call:
    x = site.data()
    condition, y = site.partner(x, BOOL, widen=False), site.partner(x)
    first, second, result = (grid(site, x.dtype) for _ in range(3))
    return Call([condition, x, *first, y, *second, *site.rng.choice((first, second, result))], {})


def _draw_concat(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    axis, result = rng.randrange(len(x.shape)), grid(site, x.dtype)
    others = [
        site.operand((*x.shape[:axis], site.size(6), *x.shape[axis + 1 :])) for _ in range(rng.randint(0, 2))
    ]
    inputs = [
        each
        for part in (x, *others)
        for each in (part, *(result if rng.random() < 0.3 else grid(site, x.dtype)))
    ]
    return Call([*result, *inputs], {"axis": spelled(site, axis, len(x.shape))})


def _draw_gemm(site: Site) -> Call:
    rng, a = site.rng, site.data(2, 2)
    attrs = maybe(site, 0.4, alpha=(0.5, 2.0, 0.3), transA=(0, 1), transB=(0, 1))
    (rows, inner), columns = a.shape[:: -1 if attrs.get("transA") else 1], site.size(40)
    b = levels(site, (inner, columns)[:: -1 if attrs.get("transB") else 1], byte_type(site))
    inputs = [a, *grid(site, a.dtype), b, *grid(site, b.dtype, rng.choice(((), (columns,))))]
    bias = site.operand(rng.choice(((), (columns,), (rows, 1), (rows, columns))), INT32, "weight")
    result = grid(site, a.dtype, (), spread(inner)) if rng.random() < 0.6 else []
    return Call([*inputs, bias if rng.random() < 0.6 else None, *result], attrs)


def _weight_grid(site: Site, b: Value) -> tuple[Value, Value | None, Value | None]:
    """The scale and the zero point of a product's weights, and a bias."""
    rng, shape = site.rng, per_column(site, b)
    zero = zero_point(site, b.dtype, shape) if rng.random() < 0.7 else None
    bias = site.operand(b.shape[-1:], FLOAT32, "weight") if len(b.shape) > 1 and rng.random() < 0.5 else None
    return scale(site, shape), zero, bias


def _draw_to_float(site: Site) -> Call:
    a, b = matrices(site)
    b_scale, b_zero, bias = _weight_grid(site, b)
    a_scale, a_zero = _grid(site)
    return Call([a, b, a_scale, b_scale, a_zero, b_zero, bias], {})


def _draw_dynamic(site: Site) -> Call:
    site.dtype = FLOAT32
    a, b = matrices(site)
    return Call([a, b, *_weight_grid(site, b)], {})


def _draw_integer16(site: Site) -> Call:
    site.dtype = INT16
    a = site.data(2, 4)
    return Call([a, site.operand((a.shape[-1], site.size(20)))], {})


def _draw_embed(site: Site) -> Call:
    ids, segment_ids, *weights, mask = tokens(
        site, partial(levels, site, dtype=site.dtype), own_positions=False
    )[:8]
    grids = [grid(site, site.dtype) if x else [None] * 2 for x in weights]
    inputs = [ids, segment_ids, *weights, mask, *(x for side in zip(*grids, strict=True) for x in side)]
    return Call(inputs, maybe(site, 0.6, epsilon=(1e-5, 0.1)), (True, True))


def _quantised(name: str, kernel: Any, draw: Any, operands: str, **fields: Any) -> Op:
    rule = f"The result is {name.removeprefix('QLinear')} of the dequantised operands, quantised."
    return vendor(name, kernel, draw, rule, operands, {"T": BYTES}, **fields)


_UNARY = "X:T X_scale:float X_zero_point?:T Y_scale:float Y_zero_point?:T -> Y:T"
_POOL = "X:T x_scale:float x_zero_point?:T y_scale:float y_zero_point?:T -> Y:T"
_BINARY = (
    "A:T A_scale:float A_zero_point?:T B:T B_scale:float B_zero_point?:T C_scale:float C_zero_point?:T -> C:T"
)
_WINDOW: dict[str, Any] = {"simpler": simpler_window, "traits": window_traits}

OPS = [
    _quantised("QLinearAdd", partial(qlinear.binary, elementwise.add), _draw_binary, _BINARY),
    _quantised("QLinearMul", partial(qlinear.binary, elementwise.mul), _draw_binary, _BINARY),
    _quantised("QLinearSigmoid", qlinear.sigmoid, partial(_draw_unary, 1 / 8), _UNARY),
    _quantised(
        "QLinearLeakyRelu", qlinear.leaky_relu, partial(_draw_unary, 1, alpha=(0.1, 0.5, 2.0, -1.0)), _UNARY
    ),
    _quantised(
        "QLinearSoftmax",
        qlinear.softmax,
        _draw_softmax,
        "X:T X_scale:float x_zero_point?:T y_scale:float y_zero_point:T -> Y:T",
        integers=("opset",),
    ),
    _quantised(
        "QLinearAveragePool",
        qlinear.average_pool,
        _draw_average_pool,
        _POOL,
        like=("AveragePool", STANDARD_OPSET),
        **_WINDOW,
    ),
    _quantised(
        "QLinearGlobalAveragePool",
        qlinear.global_average_pool,
        _draw_global_pool,
        _POOL.replace("?", ""),
        hazards=lambda inputs, _: [] if inputs[0].size else [EMPTY_MEAN],
    ),
    _quantised(
        "QLinearWhere",
        qlinear.where,
        _draw_where,
        "condition:bool X:T x_scale:float x_zero_point:T Y:T y_scale:float y_zero_point:T z_scale:float "
        "z_zero_point:T -> Z:T",
    ),
    vendor(
        "QLinearConcat",
        qlinear.concat,
        _draw_concat,
        "The result is Concat of the dequantised operands, quantised.",
        "Y_scale:float Y_zero_point:T inputs*:U -> Y:T",
        {"T": BYTES, "U": f"{BYTES} float"},
    ),
    vendor(
        "QLinearConv",
        qlinear.conv,
        lambda site: _in_any_layout(site, integer_products.draw_qlinear_conv(site)),
        "The result is that of the standard QLinearConv, with the channels of x and y last if channels_last "
        "is set.",
        "x:T1 x_scale:float x_zero_point:T1 w:T2 w_scale:float w_zero_point:T2 y_scale:float y_zero_point:T3 "
        "B?:int32 -> y:T3",
        dict.fromkeys(("T1", "T2", "T3"), BYTES),
        like=("QLinearConv", STANDARD_OPSET),
        **_WINDOW,
    ),
    vendor(
        "NhwcMaxPool",
        qlinear.nhwc_max_pool,
        _draw_max_pool,
        "The result is that of MaxPool, with the channels last.",
        "x:T -> y:T",
        {"T": BYTES},
        like=("MaxPool", STANDARD_OPSET),
        **_WINDOW,
    ),
    vendor(
        "QGemm",
        qlinear.gemm,
        _draw_gemm,
        "The result is the integer product plus C, times alpha and both scales, quantised if y_scale is "
        "given.",
        "A:TA a_scale:float a_zero_point:TA B:TB b_scale:float b_zero_point:TB C?:int32 y_scale?:float "
        "y_zero_point?:TZ -> Y:TY",
        {"TA": BYTES, "TB": BYTES, "TZ": BYTES, "TY": f"{BYTES} float"},
    ),
    vendor(
        "MatMulIntegerToFloat",
        qlinear.matmul_to_float,
        _draw_to_float,
        "The result is that of MatMulInteger, times both scales, plus the bias.",
        "A:T1 B:T2 a_scale:T3 b_scale:T3 a_zero_point?:T1 b_zero_point?:T2 bias?:T3 -> Y:T3",
        {"T1": BYTES, "T2": BYTES, "T3": "float float16"},
    ),
    vendor(
        "DynamicQuantizeMatMul",
        qlinear.dynamic_quantize_matmul,
        _draw_dynamic,
        "A goes through DynamicQuantizeLinear; the result is then the product of the dequantised operands, "
        "plus the bias.",
        "A:float B:T b_scale:float b_zero_point?:T bias?:float -> Y:float",
        {"T": BYTES},
    ),
    vendor(
        "QEmbedLayerNormalization",
        qlinear.embed_layer_norm,
        _draw_embed,
        "The results are those of EmbedLayerNormalization on the dequantised tables, gamma and beta.",
        "input_ids:int32 segment_ids?:int32 word_embedding_quant:T position_embedding_quant:T "
        "segment_embedding?:T gamma_quant:T beta_quant:T mask?:int32 word_embedding_scale:float "
        "position_embedding_scale:float segment_embedding_scale?:float gamma_scale:float beta_scale:float "
        "word_embedding_zero_point:T position_embedding_zero_point:T segment_embedding_zero_point?:T "
        "gamma_zero_point:T beta_zero_point:T -> layernorm_out:float mask_index_out:int32",
        {"T": BYTES},
        structural=(0, 1, 7),
    ),
    vendor(
        "MatMulInteger16",
        qlinear.matmul_integer16,
        _draw_integer16,
        "The result is the exact int32 product.",
        "A:T1 B:T2 -> Y:T3",
        {"T1": "int16 uint16", "T2": "int16 uint16", "T3": "int32 uint32"},
        hazards=integer_hazard(qlinear.matmul_integer16, INTEGER_OVERFLOW),
    ),
]
