"""Attention, RotaryEmbedding and LinearAttention of the standard."""

from typing import Any

import numpy as np

from onnxfuzz.kernels import attention
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.heads import SCALES, SOFTCAPS, Heads, caches, flat_or_apart, length, queries, whole_numbers


def _draw_attention(site: Site) -> Call:
    rng, opset = site.rng, site.opset
    q, h = flat_or_apart(site)
    flat = len(q.shape) == 3
    steps = h.steps if rng.random() < 0.4 else length(site)
    sizes = (h.size, h.size if rng.random() < 0.7 else site.size(17, 1))
    k, v = (site.operand((h.flat if flat else h.apart)(h.shared, steps, size)) for size in sizes)
    attrs: dict[str, Any] = {"q_num_heads": h.heads, "kv_num_heads": h.shared} if flat else {}
    attrs |= maybe(site, 0.5, is_causal=(0, 1, 1, 1)) | maybe(site, 0.25, scale=SCALES, softcap=SOFTCAPS)
    attrs |= maybe(site, 0.08, softmax_precision=(1, 1, 10, 11))
    if opset >= 25:
        attrs |= maybe(site, 0.25, left_window_size=range(-1, 5), right_window_size=range(-1, 4))
    roll, before = rng.random(), length(site)
    past = [site.operand(h.apart(h.shared, before, size)) if roll < 0.3 else None for size in sizes]
    total = steps + before * (roll < 0.3)
    lengths = whole_numbers(site, (h.batch,), 0, total) if roll > 0.75 and opset >= 24 else None
    needed = 2 if lengths is None else max(int(lengths.max(initial=0)), 2)
    keys = rng.randint(needed, total) if opset >= 24 and needed < total and rng.random() < 0.2 else total
    inputs = [q, k, v, _mask(site, h, keys) if rng.random() < 0.5 else None, *past]
    staged = rng.random() < 0.3
    attrs |= maybe(site, 0.8 * staged, qk_matmul_output_mode=range(4))
    present = roll < 0.3 or (lengths is None and rng.random() < 0.1)
    return Call(
        [*inputs, None if lengths is None else site.literal(lengths)], attrs, (True, present, present, staged)
    )


def _mask(site: Site, h: Heads, keys: int) -> Value:
    rng = site.rng
    leading = [size if rng.random() < share else 1 for size, share in zip(h, (0.6, 0.5, 0.9), strict=False)]
    shape, roll = (*leading, keys)[rng.choice((0, 0, 1, 2, 2)) :], rng.random()
    if roll < 0.75:
        return site.operand(shape, BOOL if roll < 0.45 else None)
    return site.literal(np.where(whole_numbers(site, shape, 0, 2), 0, -np.inf), site.dtype)


def _draw_rotary(site: Site) -> Call:
    rng = site.rng
    x, h = flat_or_apart(site, multiple=2)
    flat = len(x.shape) == 3
    attrs = maybe(site, 0.5, interleaved=(0, 1, 1)) | maybe(site, 1 if flat else 0.1, num_heads=(h.heads,))
    attrs |= maybe(site, 0.35, rotary_embedding_dim=range(0, h.size + 1, 2))
    pairs = (attrs.get("rotary_embedding_dim") or h.size) // 2
    if rng.random() < 0.35:
        return Call([x, *caches(site, (h.batch, h.steps, pairs))], attrs)
    rows = site.size(12, 1) + h.steps * (rng.random() < 0.9)
    positions = site.literal(whole_numbers(site, (h.batch, h.steps), 0, rows - 1))
    return Call([x, *caches(site, (rows, pairs)), positions], attrs)


def draw_linear(site: Site, *, extended: bool = True) -> Call:
    rng, (q, h) = site.rng, queries(site)
    attrs = maybe(site, 0.8, update_rule=attention.UPDATE_RULES) | maybe(
        site, 0.3, scale=SCALES, chunk_size=(1, 2)
    )
    attrs |= {"q_num_heads": h.heads, "kv_num_heads": h.shared}
    extended = extended and site.opset >= 29
    count, size, rule = h.shared, site.size(9, 1), attrs.get("update_rule", "gated_delta")
    if extended and h.heads == h.shared and rng.random() < 0.4:
        count = attrs["v_num_heads"] = h.shared * rng.randint(1, 3)
    key = site.operand(h.flat(h.shared, h.steps, h.size), role="weight" if "delta" in rule else "data")
    stored = FLOAT32 if rng.random() < 0.2 else None
    past = site.operand(h.apart(count, h.size, size), stored) if rng.random() < 0.5 else None
    decay = (
        site.operand(h.flat(count, h.steps, rng.choice((1, h.size))), role="weight")
        if "gated" in rule
        else None
    )
    beta = (
        site.operand(h.flat(rng.choice((1, count)), h.steps, 1), role="weight") if "delta" in rule else None
    )
    inputs = [q, key, site.operand(h.flat(count, h.steps, size)), past, decay, beta]
    return Call(inputs, attrs, (True, True, extended and rng.random() < 0.3))


ROTATION = (
    "Each pair of a head's first elements is turned by the angle whose cosine and sine its position selects."
)
LINEAR_RULE = (
    "At each step the state decays by exp(decay) and gains the outer product of the key and the value, or "
    "beta times the value's error; the output is scale * query * state."
)

OPS = [
    Op(
        "Attention",
        attention.attention,
        _draw_attention,
        "Y is softmax(softcap(Q * K^T * scale) + mask) * V over the keys that a query sees; with is_causal, "
        "query i sees key j if j <= i plus the number of cached keys. A query that sees none gives zeros.",
        structural=(6,),
        since=23,
    ),
    Op("RotaryEmbedding", attention.rotary_embedding, _draw_rotary, ROTATION, structural=(3,), since=23),
    Op(
        "LinearAttention",
        attention.linear_attention,
        draw_linear,
        LINEAR_RULE,
        since=27,
    ),
]
