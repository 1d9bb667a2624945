"""onnxruntime's Attention, QAttention, MultiHeadAttention and rotary embeddings."""

from collections.abc import Sequence

import numpy as np

from onnxfuzz.kernels import heads, reductions
from onnxfuzz.kernels.arithmetic import add, magnitude
from onnxfuzz.kernels.bounds import Bounds, joined, select
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import Array
from onnxfuzz.kernels.errors import CannotJudge, NoKernel, require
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
    rotary_embedding_dim: int | None = None,
    past_present_share_buffer: int = 0,
) -> list[Bounds]:
    not_covered(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    require(x.ndim == 3 and weights.ndim == 2, "the input must have rank 3, and the weights rank 2")
    require(bias is None or bias.shape == weights.shape[1:], "the bias must have one value per column")
    # As one sum, since the products may be added to the bias.
    projected = reductions.gemm(x, weights, bias, opset=29)
    q, k, v = (heads.split(part, num_heads) for part in parts(projected, qkv_hidden_sizes))
    exact = heads.exact(x, weights, bias, past, attention_bias)
    return _with_stacked_past(
        q, k, v, past, mask_index, attention_bias, unidirectional, scale, mask_filter_value, exact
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
    not_covered(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    require(x.ndim == 3 and weight.ndim == 2, "the input must have rank 3, and the weights rank 2")
    projected = matmul_to_float(x, weight, input_scale, weight_scale, input_zero, weight_zero, bias)
    q, k, v = (heads.split(part, num_heads) for part in parts(projected, ()))
    return _with_stacked_past(
        q, k, v, past, mask_index, None, unidirectional, scale, mask_filter_value, False
    )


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
    exact: bool,
) -> list[Bounds]:
    if past is not None:
        require(past.shape[:1] == (2,), "the past must hold keys and values")
        k, v = heads.appended(past[0], k), heads.appended(past[1], v)
    y = _attended(q, k, v, mask, bias, unidirectional, scale, filler, exact)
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
    not_covered(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    if key is None or value is None or (key.ndim == 4 and (bias or past_key)):
        raise CannotJudge("the operands are packed, or cached keys come with a bias or a past")
    require(query.ndim == 3 and key.ndim == value.ndim in (3, 4), "an operand has the wrong rank")
    with_starts = key_padding_mask is not None and key_padding_mask.shape == (2 * query.shape[0],) != (0,)
    require(not with_starts, "key_padding_mask cannot give the start of each sequence, as Attention's can")
    exact = heads.exact(query, key, value, bias, attention_bias, past_key, past_value)
    if bias is not None:
        require(bias.ndim == 1, "the bias must have rank 1")
        shares = parts(bias, [x.shape[2] for x in (query, key, value)])
        query, key, value = map(add, (query, key, value), shares)
    q, k, v = (x if x.ndim == 4 else heads.split(x, num_heads) for x in (query, key, value))
    require(k.shape[:3] == v.shape[:3] and k.shape[1] == num_heads, "the keys and the values do not fit")
    if unidirectional and k.shape[2] != q.shape[2]:
        raise CannotJudge("which keys come before a query of another sequence is not said")
    k, v = heads.appended(past_key, k), heads.appended(past_value, v)
    y = _attended(q, k, v, key_padding_mask, attention_bias, unidirectional, scale, mask_filter_value, exact)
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
    exact: bool,
) -> Bounds:
    flags(unidirectional=unidirectional)
    scores = biased(heads.scores(q, k, scale), bias)
    batch, _, steps, total = scores.shape
    seen = np.tri(steps, total, total - steps if unidirectional else total, dtype=bool)
    kept = np.ones((), bool) if mask is None else _kept(mask.known(), batch, steps, total)
    if mask is not None:
        scores = select(kept, scores, add(scores, Bounds.scalar(filler, scores.dtype)))
    y = heads.mixed(heads.shares(heads.masked(scores, seen)), v, exact)
    # The text does not say what a query gives if all its keys are masked, even if only by a bias of -inf.
    # While its scores are finite, the result is still some average of the values, or zero.
    blind = ~(seen & kept & (scores.lo > -np.inf)).any(-1, keepdims=True)
    if blind.any():
        unclear = ~np.isfinite(magnitude(scores)).all(-1, keepdims=True) | ~np.isfinite(magnitude(y))
        y = select(blind, heads.any_average(v).undefined_where(unclear), y)
    return heads.merged(y)


def _kept(mask: Array, batch: int, steps: int, total: int) -> Array:
    """Return a mask of the keys that are not padding, in a shape that broadcasts to the scores."""
    if mask.shape in ((batch,), (2 * batch,)):
        require(((mask >= 0) & (mask <= total)).all(), "a position in the mask lies outside the keys")
        ends, starts = mask[:batch, None], mask[batch:, None] if mask.size > batch else 0
        kept: Array = (starts <= np.arange(total)) & (np.arange(total) < ends)
        return kept[:, None, None]
    if mask.shape not in ((batch, total), (batch, steps, total)) or not np.isin(mask, (0, 1)).all():
        raise CannotJudge("the mask has a form or a value that the text does not explain")
    return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]).astype(bool)


def biased(scores: Bounds, bias: Bounds | None) -> Bounds:
    if bias is None:
        return scores
    fits = bias.shape[2:] == scores.shape[2:] and all(
        bias.shape[at] in (1, scores.shape[at]) for at in (0, 1)
    )
    require(fits, "attention_bias does not fit the scores")
    return add(scores, bias)


def parts(x: Bounds, sizes: Sequence[int]) -> list[Bounds]:
    """The queries, keys and values that lie side by side in the last axis; by default, in equal parts."""
    sizes = sizes or (x.shape[-1] // 3,) * 3
    require(
        len(sizes) == 3 and min(sizes) > 0 and sum(sizes) == x.shape[-1], "the hidden sizes do not add up"
    )
    return [x[..., end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def not_covered(**forms: object) -> None:
    for name, given in forms.items():
        if given:
            raise NoKernel(f"the kernel does not cover {name}")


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
    """The vendor's RotaryEmbedding.

    If `position_ids` is a single number, it is the position of the first step.
    """
    not_covered(scale=scale != 1, is_packed_batching=is_packed_batching)
    x = _to_rotate(X, cos_cache, num_heads, rotary_embedding_dim, interleaved)
    batch, _, steps, _ = x.shape
    require(position_ids.shape in ((1,), (batch, steps)), "position_ids has the wrong shape")
    positions = position_ids.known() + (np.arange(steps)[None] if position_ids.ndim == 1 else 0)
    y = heads.rotated(x, *heads.angles(cos_cache, sin_cache, positions), interleaved)
    return y if X.ndim == 4 else heads.merged(y)


def multimodal_rotary_embedding(
    X: Bounds,
    position_ids: Bounds,
    cos_cache: Bounds,
    sin_cache: Bounds,
    *,
    mrope_section: Sequence[int],
    mrope_layout: int = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Bounds:
    """A step has three positions, and each pair of elements turns by one of them."""
    not_covered(scale=scale != 1, is_packed_batching=is_packed_batching)
    flags(mrope_layout=mrope_layout)
    require(num_heads or X.ndim != 3, "an input of rank 3 needs num_heads")
    x = _to_rotate(X, cos_cache, num_heads, rotary_embedding_dim, interleaved)
    pairs = np.arange(cos_cache.shape[1])
    require(position_ids.shape == (3, x.shape[0], x.shape[2]), "each step needs three positions")
    require(len(mrope_section) == 3 and min(mrope_section) >= 0, "mrope_section must hold three sizes")
    require(sum(mrope_section) == len(pairs), "the sections must cover the pairs")
    taking_turns = np.where(pairs // 3 < np.array(mrope_section)[pairs % 3], pairs % 3, 0)
    stream = taking_turns if mrope_layout else np.repeat(range(3), mrope_section)
    cos, sin = (
        every.moved(lambda values: np.choose(stream, values))
        for every in heads.angles(cos_cache, sin_cache, position_ids.known())
    )
    y = heads.rotated(x, cos, sin, interleaved)
    return y if X.ndim == 4 else heads.merged(y)


def _to_rotate(X: Bounds, cos_cache: Bounds, num_heads: int, turned: int, interleaved: int) -> Bounds:
    """X with its heads apart. Without `num_heads`, the caches give their size."""
    flags(interleaved=interleaved)
    require(X.ndim in (3, 4) and cos_cache.ndim == 2 and cos_cache.shape[1], "an operand has the wrong shape")
    if num_heads < 0:
        doubt("a negative num_heads")
    elif X.ndim == 4 and num_heads not in (0, X.shape[1]):
        doubt("a num_heads that differs from the input's")
    require(num_heads > 0 or not turned, "rotary_embedding_dim needs num_heads")
    x = X if X.ndim == 4 else heads.split(X, num_heads or X.shape[2] // (2 * cos_cache.shape[1]))
    require(2 * cos_cache.shape[1] == (turned or x.shape[3]), "there must be one angle per pair")
    return x
