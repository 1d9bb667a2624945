"""onnxruntime's GroupQueryAttention, with its cache of keys and values."""

import numpy as np

from onnxfuzz.kernels import heads
from onnxfuzz.kernels.bounds import Bounds, select
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import INT64, Array
from onnxfuzz.kernels.errors import InvalidOperands, affordable, require
from onnxfuzz.kernels.fused_attention import biased, not_covered, parts
from onnxfuzz.kernels.operands import flags


def group_query_attention(
    query: Bounds,
    key: Bounds | None,
    value: Bounds | None,
    past_key: Bounds | None,
    past_value: Bounds | None,
    seqlens_k: Bounds,
    total_sequence_length: Bounds,
    cos_cache: Bounds | None = None,
    sin_cache: Bounds | None = None,
    position_ids: Bounds | None = None,
    attention_bias: Bounds | None = None,
    head_sink: Bounds | None = None,
    k_scale: Bounds | None = None,
    v_scale: Bounds | None = None,
    q_norm_weight: Bounds | None = None,
    k_norm_weight: Bounds | None = None,
    query_seqlens: Bounds | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    local_window_size: int = -1,
    sliding_window_cache: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    smooth_softmax: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    qk_output: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
) -> list[Bounds]:
    flags(causal=causal, do_rotary=do_rotary, interleaved=rotary_interleaved, sliding=sliding_window_cache)
    not_covered(k_scale=k_scale, v_scale=v_scale, q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight)
    not_covered(k_quant_type=k_quant_type != "NONE", v_quant_type=v_quant_type != "NONE")
    not_covered(kv_cache_bit_width=kv_cache_bit_width)
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    require(
        local_window_size == -1 or (causal and local_window_size > 0), "local_window_size is out of range"
    )
    require(past_key is None or past_key.dtype == query.dtype, "a cache of another type needs its scales")
    require(qk_output in (0, 1, 2), "unknown qk_output")
    q, k, v = _heads(query, key, value, num_heads, kv_num_heads)
    batch, _, steps, _ = q.shape
    require(total_sequence_length.size == 1, "total_sequence_length must be a scalar")
    total = int(total_sequence_length.known().item())
    require(
        query_seqlens is None or (causal and past_key), "query_seqlens needs causal attention, and a past"
    )
    require(sliding_window_cache or total >= steps, "total_sequence_length is less than the new steps")
    before, after = _lengths(seqlens_k, query_seqlens, total, batch, steps)
    positions = before[:, None] + np.arange(steps)
    padding = positions >= after[:, None]
    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise InvalidOperands("do_rotary needs both caches")
        turns = positions
        if position_ids is not None:
            require(position_ids.shape == (batch, steps), "position_ids must have one position per step")
            first = total == steps and query_seqlens is None
            turns = position_ids.known()[:1, :1] + positions if first else position_ids.known()
        cos, sin = heads.angles(cos_cache, sin_cache, np.where(padding, 0, turns))
        q, k = (heads.rotated(x, cos, sin, rotary_interleaved) for x in (q, k))

    room = 0 if past_key is None else heads.appended(past_key, k).shape[2] - steps
    require(past_key is None or past_value is None or past_key.shape == past_value.shape, "the pasts differ")
    # The positions of the first rows of the past and of the present.
    old = new = np.zeros(batch, INT64)
    capacity = max(total, room)
    if not sliding_window_cache and query_seqlens is None and room < total != room + steps:
        doubt("a total length that fits neither a growing cache nor a fixed one")
    if sliding_window_cache:
        require(0 < local_window_size <= room, "a windowed cache must hold the window")
        if query_seqlens is None and padding.any():
            doubt("a padded prompt with a windowed cache, and no query_seqlens")
        old, new, capacity = (
            _evicted(before, room, local_window_size),
            _evicted(after, room, local_window_size),
            room,
        )
    require((before - old <= room).all(), "the past is shorter than seqlens_k says")
    require(
        not query_seqlens or sliding_window_cache or (before + steps <= capacity).all(), "the cache is full"
    )
    affordable((*k.shape[:2], max(total, room), k.shape[3]))

    def cached(past: Bounds | None, now: Bounds, rows: Array, filler: Bounds) -> Bounds:
        """The steps at these positions of each sequence."""
        held = (old[:, None] <= rows) & (rows < after[:, None])
        source = np.where(rows < before[:, None], rows - old[:, None], rows - before[:, None] + room) * held
        taken = heads.appended(past, now).moved(lambda x: np.take_along_axis(x, source[:, None, :, None], 2))
        return select(held[:, None, :, None], taken, filler)

    pairs = ((past_key, k), (past_value, v))
    keys, values = (cached(*pair, np.arange(total), Bounds.scalar(0, q.dtype)) for pair in pairs)
    present = [
        cached(*pair, new[:, None] + np.arange(capacity), Bounds.anything((), q.dtype)) for pair in pairs
    ]

    scores = biased(heads.capped(heads.scores(q, keys, scale), softcap), attention_bias)
    behind = positions[:, None, :, None] - np.arange(total)
    filled = np.arange(total) < after[:, None, None, None]
    seen = filled & ((behind >= 0) | (not causal)) & ((behind < local_window_size) | (local_window_size < 0))
    weights = _shares(heads.masked(scores, seen), head_sink, smooth_softmax == 1)
    unused = padding[:, None, :, None] | ~(seen & (scores.lo > -np.inf)).any(-1, keepdims=True)
    exact = heads.exact(query, key, value, past_key, past_value, cos_cache, sin_cache, attention_bias)
    y = heads.merged(heads.mixed(weights, values, exact and heads.exact(head_sink)).undefined_where(unused))
    if not qk_output or sliding_window_cache:
        return [y, *present]
    # The text does not say which steps come before "the values before softmax".
    unclear = ~filled if qk_output == 2 else ~seen | bool(softcap or attention_bias)
    return [y, *present, (scores if qk_output == 1 else weights).undefined_where(unused | unclear)]


def _heads(query: Bounds, key: Bounds | None, value: Bounds | None, count: int, shared: int) -> list[Bounds]:
    require((key is None) == (value is None), "key and value go together")
    require(min(count, shared) > 0 and query.ndim == 3, "the heads or the query's rank are wrong")
    if key is None or value is None:
        size = query.shape[2] // (count + 2 * shared)
        query, key, value = parts(query, (count * size, shared * size, shared * size))
    q, k, v = heads.split(query, count), heads.split(key, shared), heads.split(value, shared)
    require(
        k.shape == v.shape == (q.shape[0], shared, *q.shape[2:]), "the keys and values do not fit the queries"
    )
    require(q.shape[2], "there must be a step")
    return [q, k, v]


def _lengths(
    seqlens_k: Bounds, valid: Bounds | None, total: int, batch: int, steps: int
) -> tuple[Array, Array]:
    """Return each sequence's length before the new steps, and after those of them that are not padding."""
    require(seqlens_k.shape == (batch,) == (valid or seqlens_k).shape, "each sequence needs its length")
    after = seqlens_k.known().astype(INT64) + 1
    require(((after > 0) & (after <= total)).all(), "a length is out of range")
    most = np.minimum(after, steps)
    if valid is not None:
        require(((valid.known() >= 0) & (valid.known() <= most)).all(), "query_seqlens is out of range")
        return after - valid.known(), after
    # Only the first prompt may be padded, and only it may have several steps of several sequences.
    require(
        total == steps or ((after >= steps).all() and 1 in (batch, steps)),
        "a later step has the wrong length",
    )
    return after - most, after


def _evicted(lengths: Array, capacity: int, window: int) -> Array:
    """How many positions a windowed cache has dropped. It drops all but the window at once."""
    gap = capacity - window + 1
    dropped: Array = gap * -(-np.maximum(lengths - capacity, 0) // gap)
    return dropped


def _shares(scores: Bounds, sink: Bounds | None, smooth: bool) -> Bounds:
    if sink is None and not smooth:
        return heads.shares(scores)
    # The sink is one more score in the softmax, and its weight is applied to no value.
    sink = sink or Bounds.exactly(np.zeros(scores.shape[1], scores.dtype))
    require(sink.shape == scores.shape[1:2], "head_sink must have one value per head")
    column = sink.moved(lambda values: np.broadcast_to(values[:, None, None], (*scores.shape[:3], 1)))
    return heads.shares(heads.concatenated([scores, column], 3))[..., :-1]
