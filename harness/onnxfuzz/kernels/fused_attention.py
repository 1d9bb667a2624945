"""onnxruntime's Attention, QAttention, MultiHeadAttention, GroupQueryAttention and RotaryEmbedding."""

from collections.abc import Sequence

import numpy as np

from onnxfuzz.kernels import heads, reductions
from onnxfuzz.kernels.arithmetic import add
from onnxfuzz.kernels.bounds import Bounds, joined, select
from onnxfuzz.kernels.dtypes import Array
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, NoKernel, affordable, require
from onnxfuzz.kernels.operands import flags
from onnxfuzz.kernels.qlinear import matmul_to_float

_FILTER = -10000.0


def attention(
    x: Bounds,
    weights: Bounds,
    bias: Bounds | None = None,
    mask_index: Bounds | None = None,
    past: Bounds | None = None,
    attention_bias: Bounds | None = None,
    past_sequence_length: Bounds | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    scale: float | None = None,
    mask_filter_value: float = _FILTER,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Bounds]:
    _declined(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    require(x.ndim == 3 and weights.ndim == 2, "the input must have rank 3, and the weights rank 2")
    require(bias is None or bias.shape == weights.shape[1:], "the bias must have one value per column")
    # As one sum, since the products may be added to the bias.
    projected = reductions.gemm(x, weights, bias, opset=29)
    q, k, v = (heads.split(part, num_heads) for part in _parts(projected, qkv_hidden_sizes))
    return _with_stacked_past(
        q, k, v, past, mask_index, attention_bias, unidirectional, scale, mask_filter_value
    )


def quantised_attention(
    x: Bounds,
    weight: Bounds,
    bias: Bounds,
    input_scale: Bounds,
    weight_scale: Bounds,
    mask_index: Bounds | None = None,
    input_zero: Bounds | None = None,
    weight_zero: Bounds | None = None,
    past: Bounds | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float | None = None,
    mask_filter_value: float = _FILTER,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Bounds]:
    _declined(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    require(x.ndim == 3 and weight.ndim == 2, "the input must have rank 3, and the weights rank 2")
    projected = matmul_to_float(x, weight, input_scale, weight_scale, input_zero, weight_zero, bias)
    q, k, v = (heads.split(part, num_heads) for part in _parts(projected, ()))
    return _with_stacked_past(q, k, v, past, mask_index, None, unidirectional, scale, mask_filter_value)


def _with_stacked_past(
    q: Bounds,
    k: Bounds,
    v: Bounds,
    past: Bounds | None,
    mask: Bounds | None,
    bias: Bounds | None,
    unidirectional: int,
    scale: float | None,
    filler: float,
) -> list[Bounds]:
    if past is not None:
        require(past.shape[:1] == (2,), "the past must hold keys and values")
        k, v = heads.appended(past[0], k), heads.appended(past[1], v)
    y = _attended(q, k, v, mask, bias, unidirectional, scale, filler)
    return [y, joined(np.stack, [k, v])] if k.shape == v.shape else [y]


def multi_head_attention(
    query: Bounds,
    key: Bounds | None = None,
    value: Bounds | None = None,
    bias: Bounds | None = None,
    key_padding_mask: Bounds | None = None,
    attention_bias: Bounds | None = None,
    past_key: Bounds | None = None,
    past_value: Bounds | None = None,
    past_sequence_length: Bounds | None = None,
    cache_indirection: Bounds | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float | None = None,
    mask_filter_value: float = _FILTER,
) -> list[Bounds]:
    _declined(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    if key is None or value is None or (key.ndim == 4 and (bias or past_key)):
        raise CannotJudge("the operands are packed, or cached keys come with a bias or a past")
    require(query.ndim == 3 and key.ndim == value.ndim in (3, 4), "an operand has the wrong rank")
    if bias is not None:
        require(bias.ndim == 1, "the bias must have rank 1")
        parts = _parts(bias, [x.shape[2] for x in (query, key, value)])
        query, key, value = map(add, (query, key, value), parts)
    q, k, v = (x if x.ndim == 4 else heads.split(x, num_heads) for x in (query, key, value))
    require(k.shape[:3] == v.shape[:3] and k.shape[1] == num_heads, "the keys and the values do not fit")
    if unidirectional and k.shape[2] != q.shape[2]:
        raise CannotJudge("which keys come before a query of another sequence is not said")
    k, v = heads.appended(past_key, k), heads.appended(past_value, v)
    y = _attended(q, k, v, key_padding_mask, attention_bias, unidirectional, scale, mask_filter_value)
    return [y] if key.ndim == 4 else [y, k, v]


def _attended(
    q: Bounds,
    k: Bounds,
    v: Bounds,
    mask: Bounds | None,
    bias: Bounds | None,
    unidirectional: int,
    scale: float | None,
    filler: float,
) -> Bounds:
    flags(unidirectional=unidirectional)
    scores = _biased(heads.scores(q, k, scale), bias)
    batch, _, steps, total = scores.shape
    seen = np.tri(steps, total, total - steps if unidirectional else total, dtype=bool)
    kept = np.ones((), bool) if mask is None else _kept(mask.known(), batch, steps, total)
    if mask is not None:
        scores = select(kept, scores, add(scores, Bounds.scalar(filler, scores.dtype)))
    y = heads.mixed(heads.shares(heads.masked(scores, seen)), v)
    # The text does not say what a query gives whose every key is masked.
    return heads.merged(y.undefined_where(~(seen & kept).any(-1, keepdims=True)))


def _kept(mask: Array, batch: int, steps: int, total: int) -> Array:
    """The keys that are no padding, in a shape that broadcasts to the scores."""
    if mask.shape in ((batch,), (2 * batch,)):
        require(((mask >= 0) & (mask <= total)).all(), "a position in the mask lies outside the keys")
        ends, starts = mask[:batch, None], mask[batch:, None] if mask.size > batch else 0
        kept: Array = (starts <= np.arange(total)) & (np.arange(total) < ends)
        return kept[:, None, None]
    if mask.shape not in ((batch, total), (batch, steps, total)) or not np.isin(mask, (0, 1)).all():
        raise CannotJudge("the mask has a form or a value that the text does not explain")
    return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]).astype(bool)


def _biased(scores: Bounds, bias: Bounds | None) -> Bounds:
    if bias is None:
        return scores
    _check_bias(bias, scores.shape)
    return add(scores, bias)


def _check_bias(bias: Bounds, shape: Sequence[int]) -> None:
    fits = bias.shape[2:] == tuple(shape[2:]) and all(bias.shape[axis] in (1, shape[axis]) for axis in (0, 1))
    require(fits, "attention_bias does not fit the scores")


def _parts(x: Bounds, sizes: Sequence[int]) -> list[Bounds]:
    """The queries, keys and values that lie side by side in the last axis; by default, in equal parts."""
    sizes = sizes or (x.shape[-1] // 3,) * 3
    require(
        len(sizes) == 3 and min(sizes) > 0 and sum(sizes) == x.shape[-1], "the hidden sizes do not add up"
    )
    return [x[..., end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _declined(**forms: object) -> None:
    for name, given in forms.items():
        if given:
            raise NoKernel(f"the kernel does not cover {name}")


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
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    local_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    smooth_softmax: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
) -> list[Bounds]:
    flags(causal=causal, do_rotary=do_rotary, rotary_interleaved=rotary_interleaved)
    require((key is None) == (value is None), "key and value go together")
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    require(min(num_heads, kv_num_heads) > 0 and query.ndim == 3, "the heads or the query's rank are wrong")
    require(
        local_window_size == -1 or (causal and local_window_size > 0), "local_window_size is out of range"
    )
    if key is None or value is None:
        size = query.shape[2] // (num_heads + 2 * kv_num_heads)
        query, key, value = _parts(query, (num_heads * size, kv_num_heads * size, kv_num_heads * size))
    q, k, v = heads.split(query, num_heads), heads.split(key, kv_num_heads), heads.split(value, kv_num_heads)
    batch, _, steps, size = q.shape
    require(
        k.shape == v.shape == (batch, kv_num_heads, steps, size), "the keys and values do not fit the queries"
    )
    require(seqlens_k.shape == (batch,) and total_sequence_length.size == 1, "a length has the wrong shape")
    total, lengths = int(total_sequence_length.known().item()), seqlens_k.known().astype(np.int64) + 1
    require(total >= steps and ((lengths > 0) & (lengths <= total)).all(), "a length is out of range")
    # In the first prompt, a sequence may be padded at its end. Later, all its new steps count.
    first = total == steps
    require(
        first or ((lengths >= steps).all() and (batch == 1 or steps == 1)),
        "a later step has the wrong length",
    )
    positions = np.maximum(lengths - steps, 0)[:, None] + np.arange(steps)
    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise InvalidOperands("do_rotary needs both caches")
        turns = positions
        if position_ids is not None:
            require(position_ids.shape == (batch, steps), "position_ids must have one position per step")
            turns = position_ids.known()[:1, :1] + positions if first else position_ids.known()
        cos, sin = heads.angles(cos_cache, sin_cache, turns)
        q, k = (heads.rotated(x, cos, sin, rotary_interleaved) for x in (q, k))
    present_key, present_value = (
        _cached(past, new, lengths, total) for past, new in ((past_key, k), (past_value, v))
    )

    filled = (np.arange(total) < lengths[:, None])[:, None, :, None]
    k, v = (select(filled, x[:, :, :total], Bounds.scalar(0, x.dtype)) for x in (present_key, present_value))
    scores = _biased(heads.capped(heads.scores(q, k, scale), softcap), attention_bias)
    behind = positions[:, None, :, None] - np.arange(total)
    seen = filled.swapaxes(2, 3) & ((behind >= 0) | (not causal))
    scores = heads.masked(scores, seen & (behind < local_window_size) if local_window_size > 0 else seen)
    if head_sink is not None or smooth_softmax == 1:
        # One more score, whose share goes to no value.
        sink = head_sink or Bounds.exactly(np.zeros(num_heads, q.dtype))
        require(sink.shape == (num_heads,), "head_sink must have one value per head")
        column = sink.moved(lambda values: np.broadcast_to(values[:, None, None], (*scores.shape[:3], 1)))
        scores = heads.concatenated([scores, column], 3)
    y = heads.mixed(heads.shares(scores)[..., :total], v)
    padding = (positions >= lengths[:, None])[:, None, :, None]
    return [heads.merged(y.undefined_where(padding)), present_key, present_value]


def _cached(past: Bounds | None, new: Bounds, lengths: Array, total: int) -> Bounds:
    """Each sequence's new steps behind its earlier ones. What lies behind those is not defined."""
    both = heads.appended(past, new)
    room, earlier = both.shape[2] - new.shape[2], np.maximum(lengths - new.shape[2], 0)[:, None, None, None]
    require((earlier <= room).all(), "the past is shorter than seqlens_k says")
    affordable((*new.shape[:2], max(total, room), new.shape[3]))
    rows = np.arange(max(total, room))[:, None]
    unused = rows >= lengths[:, None, None, None]
    source = np.where(unused, 0, np.where(rows < earlier, rows, rows - earlier + room))
    return both.moved(lambda values: np.take_along_axis(values, source, 2)).undefined_where(unused)


def rotary_embedding(
    X: Bounds,
    position_ids: Bounds,
    cos_cache: Bounds,
    sin_cache: Bounds,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Bounds:
    """One position is that of the first step."""
    flags(interleaved=interleaved)
    _declined(scale=scale != 1, is_packed_batching=is_packed_batching)
    require(X.ndim in (3, 4) and cos_cache.ndim == 2 and cos_cache.shape[1], "an operand has the wrong shape")
    require(num_heads > 0 or not rotary_embedding_dim, "rotary_embedding_dim needs num_heads")
    turned = 2 * cos_cache.shape[1]
    x = X if X.ndim == 4 else heads.split(X, num_heads or X.shape[2] // turned)
    batch, _, steps, size = x.shape
    require(turned == (rotary_embedding_dim or size), "there must be one angle per pair")
    require(position_ids.shape in ((1,), (batch, steps)), "position_ids has the wrong shape")
    positions = position_ids.known() + (np.arange(steps)[None] if position_ids.ndim == 1 else 0)
    y = heads.rotated(x, *heads.angles(cos_cache, sin_cache, positions), interleaved)
    return y if X.ndim == 4 else heads.merged(y)
