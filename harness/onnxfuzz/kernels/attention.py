"""Attention, RotaryEmbedding and LinearAttention of the standard."""

import numpy as np

from onnxfuzz.kernels import heads
from onnxfuzz.kernels.arithmetic import add, matmul, mul, sub
from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.casting import convert, dtype_of
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FORMATS, Array
from onnxfuzz.kernels.elementwise import exp
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import broadcast, flags
from onnxfuzz.kernels.shapes import reshaped

_STEP = 256
"""What one step of the recurrence costs at least, in elements."""
UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")


def attention(
    Q: Bounds,
    K: Bounds,
    V: Bounds,
    attn_mask: Bounds | None = None,
    past_key: Bounds | None = None,
    past_value: Bounds | None = None,
    nonpad_kv_seqlen: Bounds | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    opset: int,
) -> list[Bounds]:
    flags(is_causal=is_causal)
    require(Q.ndim == K.ndim == V.ndim and Q.ndim in (3, 4), "Q, K and V must have one rank, of 3 or 4")
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    require(0 <= qk_matmul_output_mode <= 3, "unknown qk_matmul_output_mode")
    require(min(left_window_size, right_window_size) >= -1, "a window size is below -1")
    precision = dtype_of(softmax_precision) if softmax_precision else Q.dtype
    require(precision in FORMATS, "softmax_precision must be a float type")
    if scale is not None and scale < 0:
        raise CannotJudge("the scale has no square root")
    q, k, v = Q, K, V
    if Q.ndim == 3:
        q, k, v = heads.split(Q, q_num_heads), heads.split(K, kv_num_heads), heads.split(V, kv_num_heads)
    elif q_num_heads not in (None, Q.shape[1]) or kv_num_heads not in (None, K.shape[1]):
        raise CannotJudge("the numbers of heads differ from those of the operands")
    require(k.shape[:3] == v.shape[:3], "K and V must have the same heads and steps")
    present_key, present_value = heads.appended(past_key, k), heads.appended(past_value, v)

    product = heads.scores(q, present_key, scale)
    capped = heads.capped(product, softcap)
    batch, _, queries, total = product.shape
    keys = np.arange(total)
    offset, seen = np.array(total - k.shape[2]), np.ones((), bool)
    if nonpad_kv_seqlen is not None:
        require(past_key is None, "nonpad_kv_seqlen excludes past_key")
        require(nonpad_kv_seqlen.shape == (batch,), "nonpad_kv_seqlen must have one length per sequence")
        lengths = nonpad_kv_seqlen.known()[:, None, None, None]
        require(((lengths >= 0) & (lengths <= total)).all(), "nonpad_kv_seqlen exceeds the keys")
        offset, seen = lengths - queries, keys < lengths
    ahead = keys - (offset + np.arange(queries)[:, None])
    if is_causal:
        seen = seen & (ahead <= 0)
    if left_window_size >= 0:
        seen = seen & (-ahead <= left_window_size)
    if right_window_size >= 0:
        seen = seen & (ahead <= right_window_size)
    biased = heads.masked(capped if attn_mask is None else _with_mask(capped, attn_mask, opset), seen)
    weights = convert(heads.shares(convert(biased, precision)), Q.dtype)

    work = min(Q.dtype, V.dtype, key=lambda dtype: dtype.itemsize)
    values = convert(convert(present_value, Q.dtype), work)
    exact = heads.exact(Q, K, V, attn_mask, past_key, past_value) and precision.itemsize >= work.itemsize
    y = convert(heads.mixed(convert(weights, work), values, exact), Q.dtype)
    stage = (product, capped, biased, weights)[qk_matmul_output_mode]
    return [heads.merged(y) if Q.ndim == 3 else y, present_key, present_value, stage]


def _with_mask(scores: Bounds, mask: Bounds, opset: int) -> Bounds:
    if mask.dtype not in (BOOL, scores.dtype):
        raise CannotJudge("the mask is neither boolean nor of the type of Q")
    missing = scores.shape[3] - mask.shape[-1] if mask.ndim and opset >= 24 else 0
    if missing > 0:
        if mask.shape[-1] == 1:
            raise CannotJudge("a mask of one key may be broadcast or padded")
        filler = False if mask.dtype == BOOL else -np.inf
        widths = [(0, 0)] * (mask.ndim - 1) + [(0, missing)]
        lo, hi = (np.pad(end, widths, constant_values=filler) for end in (mask.lo, mask.hi))
        mask = Bounds(lo, hi, mask.dtype)
    require(broadcast(scores.shape, mask.shape) == scores.shape, "the mask must broadcast to the scores")
    if mask.is_float:
        return add(scores, mask)
    return heads.masked(scores, mask.lo).undefined_where(mask.lo != mask.hi)


def rotary_embedding(
    X: Bounds,
    cos_cache: Bounds,
    sin_cache: Bounds,
    position_ids: Bounds | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Bounds:
    flags(interleaved=interleaved)
    if (num_heads or 0) < 0:
        doubt("a negative num_heads")
    x = X if X.ndim == 4 else heads.split(X, num_heads)
    batch, _, steps, size = x.shape
    require(size % 2 == 0 and rotary_embedding_dim % 2 == 0, "the elements to rotate must form pairs")
    cos, sin = cos_cache, sin_cache
    if position_ids is not None:
        cos, sin = heads.angles(cos, sin, position_ids.known())
    wanted = (batch, steps, (rotary_embedding_dim or size) // 2)
    require(cos.shape == sin.shape == wanted, "there must be one angle per step and pair")
    y = heads.rotated(x, cos, sin, interleaved)
    return y if X.ndim == 4 else heads.merged(y)


def linear_attention(
    query: Bounds,
    key: Bounds,
    value: Bounds,
    past_state: Bounds | None = None,
    decay: Bounds | None = None,
    beta: Bounds | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
) -> list[Bounds]:
    require(update_rule in UPDATE_RULES, "unknown update_rule")
    require((decay is not None) == ("gated" in update_rule), "decay goes with the gated rules")
    require((beta is not None) == ("delta" in update_rule), "beta goes with the delta rules")
    require(not v_num_heads or q_num_heads == kv_num_heads, "v_num_heads needs as many query as key heads")
    count = v_num_heads or kv_num_heads
    q, k, v = (
        heads.split(convert(x, FLOAT32), number)
        for x, number in ((query, q_num_heads), (key, kv_num_heads), (value, count))
    )
    batch, _, steps, key_size = k.shape
    require(
        query.shape[:2] == value.shape[:2] == (batch, steps) and q.shape[3] == key_size, "the operands differ"
    )
    shape = (batch, count, key_size, v.shape[3])
    affordable((steps, v_num_heads or q_num_heads, *shape))
    affordable((steps, _STEP))
    require(past_state is None or past_state.shape == shape, "past_state has the wrong shape")
    require(
        decay is None or decay.shape in ((batch, steps, count), (batch, steps, count * key_size)), "bad decay"
    )
    require(
        beta is None or beta.shape in ((batch, steps, count), (batch, steps, 1)), "beta has the wrong shape"
    )
    q, k = heads.repeated(q, v_num_heads or q_num_heads), heads.repeated(k, count)
    kept = decay and exp(heads.split(convert(decay, FLOAT32), count))
    rate = beta and heads.split(convert(beta, FLOAT32), beta.shape[2])

    states = [convert(past_state or Bounds.exactly(np.zeros(shape, FLOAT32)), FLOAT32)]
    for t in range(steps):
        state, row, update = states[-1], k[:, :, t : t + 1], v[:, :, t : t + 1]
        if kept is not None:
            state = mul(kept[:, :, t, :, None], state)
        if rate is not None:
            update = mul(rate[:, :, t : t + 1], sub(update, matmul(row, state)))
        states.append(add(state, mul(row.moved(np.matrix_transpose), update)))
    history = joined(_by_step, states)[:, :, 1:]
    read = reshaped(matmul(q[:, :, :, None], heads.repeated(history, q.shape[1])), (*q.shape[:3], v.shape[3]))
    output = heads.merged(mul(read, heads.factor(scale or None, key_size, FLOAT32)))
    stored = (past_state or query).dtype
    history = history.moved(lambda values: values.swapaxes(1, 2))
    return [convert(output, query.dtype), convert(states[-1], stored), convert(history, stored)]


def _by_step(states: list[Array]) -> Array:
    return np.stack(states, 2)
