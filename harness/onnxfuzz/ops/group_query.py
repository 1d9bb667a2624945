"""onnxruntime's GroupQueryAttention."""

import numpy as np

from onnxfuzz.kernels.dtypes import INT32
from onnxfuzz.kernels.group_query import group_query_attention
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.heads import (
    SCALES,
    SOFTCAPS,
    Heads,
    caches,
    divisor,
    length,
    queries,
    score_bias,
    whole_numbers,
)
from onnxfuzz.ops.vendor import FLOATS, vendor


def _draw(site: Site) -> Call:
    rng = site.rng
    attrs = maybe(site, 0.35, do_rotary=(1,), rotary_interleaved=(0, 1, 1))
    query, h = queries(site, multiple=16 if "do_rotary" in attrs else 8, empty=False)
    attrs |= maybe(site, 0.25, scale=SCALES, softcap=SOFTCAPS, smooth_softmax=(0, 1, 1))
    attrs |= maybe(site, 0.45, local_window_size=range(1, 7)) or maybe(site, 0.2, causal=(0, 1))
    window = attrs.get("local_window_size", 0)
    attrs |= maybe(site, 0.3 * bool(window), sliding_window_cache=(1,)) or maybe(site, 0.1, qk_output=(1, 2))
    attrs |= {"num_heads": h.heads, "kv_num_heads": h.shared}
    inputs: list[Value | None] = [query, *(site.operand(h.flat(h.shared, h.steps, h.size)) for _ in range(2))]
    if rng.random() < 0.25:
        inputs = [site.operand(h.flat(h.heads + 2 * h.shared, h.steps, h.size)), None, None]

    chunked = attrs.get("causal", 1) and rng.random() < 0.15
    before = length(site, 1) if chunked or (1 in (h.batch, h.steps) and rng.random() < 0.6) else 0
    total, valid = before + h.steps, None
    lengths = whole_numbers(site, (h.batch,), h.steps if before else 1, total)
    lengths[rng.randrange(h.batch)] = total
    if chunked:
        counts = whole_numbers(site, (h.batch,), 0, h.steps)
        lengths = np.maximum(whole_numbers(site, (h.batch,), 0, before) + counts, 1)
        valid = site.literal(counts, INT32)
    # The past holds the earlier steps, or is a buffer with room for all of them, or for a window.
    room = before if rng.random() < 0.7 else total + rng.randrange(3)
    room = window + rng.randrange(3) if "sliding_window_cache" in attrs else room
    given = room or rng.random() < 0.3
    inputs += [site.operand(h.apart(h.shared, room, h.size)) if given else None for _ in range(2)]
    inputs += [site.literal(lengths - 1, INT32), site.literal(np.full(rng.choice(((), (1,))), total), INT32)]

    inputs += _rotary_operands(site, h, total) if "do_rotary" in attrs else [None] * 3
    inputs.append(score_bias(site, h, total) if rng.random() < 0.25 else None)
    inputs.append(site.operand((h.heads,), role="weight") if rng.random() < 0.2 else None)
    return Call([*inputs, *[None] * 4, valid], attrs, (True, True, True, "qk_output" in attrs))


def _rotary_operands(site: Site, h: Heads, total: int) -> list[Value | None]:
    spare = site.rng.randrange(4)
    steps = whole_numbers(site, (h.batch, 1), 0, spare + total - h.steps) + np.arange(h.steps)
    tables = caches(site, (total + spare, h.size // 2 // divisor(site, h.size // 16)))
    return [*tables, site.literal(steps) if site.rng.random() < 0.3 else None]


OPS = [
    vendor(
        "GroupQueryAttention",
        group_query_attention,
        _draw,
        "The new keys and values go behind each sequence's cached ones, up to position seqlens_k. A query "
        "attends to itself and the keys before it, at most local_window_size in all.",
        "query:T key?:T value?:T past_key?:C past_value?:C seqlens_k:int32 total_sequence_length:int32 "
        "cos_cache?:T sin_cache?:T position_ids?:int64 attention_bias?:T head_sink?:T k_scale?:float "
        "v_scale?:float q_norm_weight?:T k_norm_weight?:T query_seqlens?:int32 -> output:T present_key?:C "
        "present_value?:C output_qk?:T",
        {"T": FLOATS, "C": f"{FLOATS} int8 uint8 float8e4m3fn"},
        structural=(5, 6, 9, 16),
    )
]
