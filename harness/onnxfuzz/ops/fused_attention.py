"""onnxruntime's Attention, QAttention, MultiHeadAttention and rotary embeddings."""

from typing import Any

from onnxfuzz.kernels import fused_attention
from onnxfuzz.kernels.dtypes import FLOAT32, INT32
from onnxfuzz.ops.attention import ROTATION
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.heads import (
    SCALES,
    Heads,
    caches,
    flat_or_apart,
    length,
    queries,
    score_bias,
    whole_numbers,
)
from onnxfuzz.ops.integer_products import byte_type, levels, scale, zero_point
from onnxfuzz.ops.vendor import BYTES, FLOATS, vendor


def _attributes(site: Site, h: Heads) -> dict[str, Any]:
    attrs = maybe(site, 0.3, scale=SCALES, mask_filter_value=(-1e4, -1e9, -3e38))
    return attrs | maybe(site, 0.4, unidirectional=(0, 1, 1)) | {"num_heads": h.heads}


def _mask(site: Site, h: Heads, total: int, starts: bool = False) -> Value | None:
    """Draw a mask: lengths, or a 0 or 1 for each key, or for each query and key."""
    roll = site.rng.random()
    if roll < 0.25:
        ends = whole_numbers(site, (h.batch,), min(total, 1), total)
        both = starts and roll < 0.1
        return site.literal([*ends, *(site.rng.randint(0, end) for end in ends)] if both else ends, INT32)
    shape = (h.batch, total) if roll < 0.45 else (h.batch, h.steps, total)
    return site.literal(whole_numbers(site, shape, 0, 1), INT32) if roll < 0.6 else None


def _projected(site: Site) -> tuple[Value, Heads, Value | None, int]:
    """The input of an operator that projects it, its heads, a past, and the number of keys."""
    rng = site.rng
    x = site.upstream(3, 3) or site.operand((site.size(3), length(site), site.size(20)))
    h = Heads(x.shape[0], rng.randint(1, 4), x.shape[1], site.size(9, 1), 0)
    before, real = length(site), x.dtype if x.dtype.itemsize > 1 else FLOAT32
    past = site.operand((2, *h.apart(h.heads, before, h.size)), real) if rng.random() < 0.3 else None
    return x, h, past, h.steps + (before if past else 0)


def _draw_attention(site: Site) -> Call:
    rng, (x, h, past, total) = site.rng, _projected(site)
    attrs, sizes = _attributes(site, h), [h.heads * h.size] * 3
    if rng.random() < 0.3:
        sizes[2] = sizes[2] if past else h.heads * site.size(9, 1)
        attrs["qkv_hidden_sizes"] = sizes
    weights = site.operand((x.shape[2], sum(sizes)), role="weight")
    bias = site.operand((sum(sizes),), role="weight") if rng.random() < 0.9 else None
    added = score_bias(site, h, total) if not past and rng.random() < 0.3 else None
    return Call(
        [x, weights, bias, _mask(site, h, total, starts=True), past, added], attrs, (True, past is not None)
    )


def _draw_quantised(site: Site) -> Call:
    rng, (x, h, past, total) = site.rng, _projected(site)
    columns = 3 * h.heads * h.size
    weights, each = levels(site, (x.shape[2], columns), byte_type(site)), rng.choice(((), (columns,)))
    inputs: list[Value | None] = [x, weights, site.operand((columns,), FLOAT32, "weight")]
    inputs += [scale(site, (), 1 / 16), scale(site, each, 1 / 16), _mask(site, h, total)]
    inputs += [
        zero_point(site, *of) if rng.random() < 0.8 else None for of in ((x.dtype, ()), (weights.dtype, each))
    ]
    return Call([*inputs, past], _attributes(site, h), (True, past is not None))


def _draw_multi_head(site: Site) -> Call:
    rng, (query, h) = site.rng, queries(site)
    attrs, roll = _attributes(site, h), rng.random()
    steps = h.steps if attrs.get("unidirectional") or rng.random() < 0.4 else length(site)
    cached, before = roll < 0.15, length(site) if roll > 0.65 else None
    sizes = (h.size, h.size if cached or before is not None or rng.random() < 0.6 else site.size(17, 1))
    key, value = (site.operand((h.apart if cached else h.flat)(h.heads, steps, size)) for size in sizes)
    columns, total = h.heads * (h.size + sum(sizes)), steps + (before or 0)
    bias = site.operand((columns,), role="weight") if not cached and rng.random() < 0.5 else None
    past = [] if before is None else [site.operand(h.apart(h.heads, before, size)) for size in sizes]
    inputs = [
        query,
        key,
        value,
        bias,
        _mask(site, h, total),
        score_bias(site, h, total) if rng.random() < 0.3 else None,
    ]
    present = bool(past) or (not cached and sizes[0] == sizes[1] and rng.random() < 0.2)
    return Call([*inputs, *past], attrs, (True, present, present))


def _rotated(site: Site) -> tuple[Value, Heads, dict[str, Any]]:
    x, h = flat_or_apart(site, multiple=2)
    attrs = maybe(site, 0.5, interleaved=(0, 1, 1)) | maybe(
        site, 0.3, rotary_embedding_dim=range(2, h.size + 1, 2)
    )
    attrs |= maybe(site, 1 if "rotary_embedding_dim" in attrs else 0.3, num_heads=(h.heads,))
    return x, h, attrs


def _draw_rotary(site: Site) -> Call:
    rng, (x, h, attrs) = site.rng, _rotated(site)
    spare = site.size(8, 1)
    every = whole_numbers(site, (h.batch, h.steps), 0, h.steps + spare - 1)
    positions = site.literal(every if rng.random() < 0.6 else [rng.randint(0, spare)])
    tables = caches(site, (h.steps + spare, attrs.get("rotary_embedding_dim", h.size) // 2))
    return Call([x, positions, *tables], attrs)


def _draw_multimodal(site: Site) -> Call:
    x, h, attrs = _rotated(site)
    rows, pairs = h.steps + site.size(8, 1), attrs.get("rotary_embedding_dim", h.size) // 2
    attrs |= {"num_heads": h.heads} if len(x.shape) == 3 else {}
    first, second = sorted(site.rng.choices(range(pairs + 1), k=2))
    attrs |= maybe(site, 0.6, mrope_layout=(0, 1, 1)) | {
        "mrope_section": (first, second - first, pairs - second)
    }
    positions = site.literal(whole_numbers(site, (3, h.batch, h.steps), 0, rows - 1))
    return Call([x, positions, *caches(site, (rows, pairs))], attrs)


_ATTENTION = (
    "softmax(Q * K^T * scale + attention_bias) * V for each head, where a masked key's score gains "
    "mask_filter_value, and with unidirectional a query sees no later key."
)

OPS = [
    vendor(
        "Attention",
        fused_attention.attention,
        _draw_attention,
        "Q, K and V are the parts of input * weights + bias. The result is " + _ATTENTION,
        "input:T weights:T bias?:T mask_index?:int32 past?:T attention_bias?:T past_sequence_length?:int32 "
        "-> output:T present?:T",
        {"T": FLOATS},
        structural=(3, 6),
    ),
    vendor(
        "QAttention",
        fused_attention.quantised_attention,
        _draw_quantised,
        "Q, K and V are the parts of the dequantised input * weight, plus bias. The result is " + _ATTENTION,
        "input:T1 weight:T2 bias:T3 input_scale:T3 weight_scale:T3 mask_index?:int32 input_zero_point?:T1 "
        "weight_zero_point?:T2 past?:T3 -> output:T3 present?:T3",
        {"T1": BYTES, "T2": BYTES, "T3": "float float16"},
        structural=(5,),
    ),
    vendor(
        "MultiHeadAttention",
        fused_attention.multi_head_attention,
        _draw_multi_head,
        "Q, K and V gain their parts of the bias. The result is " + _ATTENTION,
        "query:T key?:T value?:T bias?:T key_padding_mask?:int32 attention_bias?:T past_key?:T past_value?:T "
        "past_sequence_length?:int32 cache_indirection?:int32 -> output:T present_key?:T present_value?:T",
        {"T": FLOATS},
        structural=(4, 8, 9),
    ),
    vendor(
        "MRotaryEmbedding",
        fused_attention.multimodal_rotary_embedding,
        _draw_multimodal,
        ROTATION + " A step has three positions, and mrope_section says which pairs take which.",
        "input:T position_ids:int64 cos_cache:T sin_cache:T -> output:T",
        {"T": FLOATS},
        structural=(1,),
    ),
    vendor(
        "RotaryEmbedding",
        fused_attention.rotary_embedding,
        _draw_rotary,
        ROTATION,
        "input:T position_ids:int64 cos_cache:T sin_cache:T -> output:T",
        {"T": FLOATS},
        structural=(1,),
    ),
]
