"""The operators of ai.onnx.ml that prepare features and name results."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnxfuzz.case.containers import map_of, sequence_of
from onnxfuzz.kernels.arithmetic import Terms, divide, increasing, magnitude, mul, sub
from onnxfuzz.kernels.bounds import Bounds, Parts, either, select
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, INT64, LIMITS, STRING, Array, DType
from onnxfuzz.kernels.elementwise import absolute
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import flags, present, uncertain
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.reductions import summed
from onnxfuzz.kernels.shapes import concat, reshaped

_LISTS = {"strings": STRING, "int64s": INT64, "ints": INT64, "floats": FLOAT32}
"""The dtype of an attribute, by the last word of its name."""
CAST_TO = {"TO_FLOAT": FLOAT32, "TO_STRING": STRING, "TO_INT64": INT64}
_LAST_KEY_WINS = 4
"""The version of LabelEncoder that says what a repeated key means."""


def one_list(attrs: Mapping[str, Any], prefix: str) -> Array:
    """The one attribute whose name is `prefix` and a type, such as "keys_floats", as a tensor."""
    given = {name.rpartition("_")[2]: value for name, value in attrs.items() if name.startswith(f"{prefix}_")}
    require(len(given) == 1, f"exactly one of the attributes {prefix}_* is due")
    ((kind, value),) = given.items()
    values: Array = value if kind == "tensor" else np.array(value, _LISTS[kind])
    require(values.ndim == 1, f"{prefix}_tensor must have rank 1")
    return values


def array_feature_extractor(X: Bounds, Y: Bounds) -> Bounds:
    """A vector counts as one row, as in ONNX's reference."""
    require(X.ndim, "X must have an axis")
    indices = Y.known().ravel()
    require(np.all((indices >= 0) & (indices < X.shape[-1])), "an index is out of range")
    affordable((*X.shape[:-1], indices.size))
    return X.moved(np.atleast_2d)[..., indices]


def binarizer(X: Bounds, *, threshold: float = 0.0) -> Bounds:
    x = X if X.is_float else convert(X, FLOAT32)
    lo, hi = (Bounds.exactly(np.asarray(end > threshold).astype(X.dtype)).lo for end in (x.lo, x.hi))
    return Bounds(lo, lo if x.lo is x.hi else hi, X.dtype)


def scaler(X: Bounds, *, offset: Sequence[float] = (), scale: Sequence[float] = ()) -> Bounds:
    require(len(offset) == len(scale), "scale and offset must have one length")
    shift, factor = (_per_feature(X, np.array(values, FLOAT32)) for values in (offset, scale))
    return mul(sub(convert(X, FLOAT32), shift), factor)


def imputer(
    X: Bounds,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Bounds:
    imputed, other = (imputed_value_floats, imputed_value_int64s)[:: 1 if X.is_float else -1]
    require(not other, "the imputed values must be of the input's kind")
    least, most = LIMITS.get(X.dtype, (-np.inf, np.inf))
    require(not any(value < least or value > most for value in imputed), "an imputed value does not fit")
    values = _per_feature(X, np.array(imputed, X.dtype)).moved(lambda row: np.broadcast_to(row, X.shape))
    missing = replaced_value_float if X.is_float else replaced_value_int64
    possibly = np.isnan(X.lo) if np.isnan(missing) else (X.lo <= missing) & (missing <= X.hi)
    return select(possibly, select(uncertain(X), either(X, values), values), X)


def _per_feature(x: Bounds, values: Array) -> Bounds:
    require(
        values.size == 1 or (values.size and x.shape[-1:] == values.shape), "one value, or one per feature"
    )
    if values.size > 1 and x.ndim > 2 and x.shape[1] != x.shape[-1]:
        raise CannotJudge("which axis of more than two holds the features is disputed")
    return Bounds.exactly(values.reshape(()) if values.size == 1 else values)


def normalizer(X: Bounds, *, norm: str = "MAX") -> Bounds:
    require(norm in ("MAX", "L1", "L2"), f"there is no norm {norm!r}")
    require(X.ndim in (1, 2), "X must have rank 1 or 2")
    x, last = convert(X, FLOAT32), (X.ndim - 1,)
    unclear = ~np.isfinite(magnitude(x)).all(-1, keepdims=True)
    if norm == "MAX":
        size = x.moved(lambda values: values.max(-1, keepdims=True, initial=-np.inf))
    elif norm == "L1":
        size = summed(absolute(x), last).total()
    else:
        squares: Terms = summed(mul(x, x), last)
        size = increasing(np.sqrt, "sqrt", squares.total().moved(lambda values: np.maximum(values, 0)))
        # The root may be taken of each square's share, which may underflow.
        tiny = np.sqrt(FORMATS[FLOAT32].smallest_normal) * np.maximum(size.hi, 1)
        unclear = unclear | ((magnitude(x) > 0) & (np.minimum(np.abs(x.lo), np.abs(x.hi)) < tiny))
    zero = (magnitude(size) if norm == "MAX" else magnitude(x).sum(-1, keepdims=True)) == 0
    maybe_zero = (size.lo <= 0) & (size.hi >= 0) & ~zero
    return select(zero, x, divide(x, size)).undefined_where(unclear | maybe_zero)


def feature_vectorizer(*inputs: Bounds | None, inputdimensions: Sequence[int] = ()) -> Bounds:
    tensors = present(inputs)
    require(all(x.ndim in (1, 2) for x in tensors), "each input must have rank 1 or 2")
    tables = [convert(x, FLOAT32).moved(np.atleast_2d) for x in tensors]
    if [table.shape[1] for table in tables] != list(inputdimensions):
        raise CannotJudge("what inputdimensions other than the inputs' own mean is not said")
    return concat(*tables, axis=1)


def label_encoder(X: Bounds, *, version: int, **attrs: Any) -> Bounds:
    if version == 1:
        classes = attrs.pop("classes_strings", ())
        return category_mapper(X, cats_strings=classes, cats_int64s=range(len(classes)), **attrs)
    keys, values = one_list(attrs, "keys"), one_list(attrs, "values")
    require(keys.dtype == X.dtype, "the keys must have the input's dtype")
    require(values.dtype.kind in "Oif" and values.dtype.itemsize > 1, "the values cannot have that dtype")
    if "default_tensor" in attrs:
        default = attrs["default_tensor"]
        require(default.dtype == values.dtype and default.size == 1, "default_tensor must be one such value")
    else:
        name, usual = {"O": ("string", "_Unused"), "i": ("int64", -1), "f": ("float", -0.0)}[
            values.dtype.kind
        ]
        if f"default_{name}" in attrs and values.dtype not in _LISTS.values():
            raise CannotJudge("the default has another dtype than the values")
        default = np.array(attrs.get(f"default_{name}", usual), values.dtype)
    result = _looked_up(X, keys, values, default, last_wins=version >= _LAST_KEY_WINS)
    if X.is_float and version < _LAST_KEY_WINS:
        # These versions compare bits, and bounds keep neither the sign of a zero nor the payload of a NaN.
        result = result.undefined_where(((X.lo == 0) & (0 in keys)) | (np.isnan(X.lo) & np.isnan(keys).any()))
    return result


def category_mapper(
    X: Bounds,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Bounds:
    numbers, names = np.array(cats_int64s, INT64), np.array(cats_strings, STRING)
    if X.dtype == STRING:
        return _looked_up(X, names, numbers, np.array(default_int64, INT64))
    return _looked_up(X, numbers, names, np.array(default_string, STRING))


def one_hot_encoder(X: Bounds, *, zeros: int = 1, **attrs: Any) -> Bounds:
    flags(zeros=zeros)
    categories, x = one_list(attrs, "cats"), X if X.dtype == STRING else convert(X, INT64)
    require(categories.dtype == x.dtype, "the categories must be of the input's kind")
    affordable((*x.shape, categories.size))
    if len(set(categories.tolist())) < categories.size:
        raise CannotJudge("a category is repeated")
    possibly = (x.lo[..., None] <= categories) & (categories <= x.hi[..., None])
    surely = possibly & ~uncertain(x)[..., None]
    require(zeros or possibly.any(-1).all(), "a value is in no category, and zeros is 0")
    if not (zeros or surely.any(-1).all()):
        raise CannotJudge("a value may be in no category")
    lo = surely.astype(float)
    return Bounds(lo, lo if x.lo is x.hi else possibly.astype(float), FLOAT32, True)


def _looked_up(x: Bounds, keys: Array, values: Array, default: Array, *, last_wins: bool = False) -> Bounds:
    """Look each element up.

    It is undefined if it is uncertain and may be a key, or hits an ambiguous repeated key.
    """
    require(keys.size == values.size, "there must be as many keys as values")
    missing, unclear = keys.size, keys.size + 1
    places: dict[Any, int] = {}
    for place, key in enumerate(map(_hashable, keys.tolist())):
        places[key] = place if last_wins or key not in places else unclear
    ordered = sorted(key for key in places if key is not None)

    def find(lo: Any, hi: Any) -> int:
        if not lo < hi:
            return places.get(_hashable(lo), missing)
        at = bisect_left(ordered, lo)
        return unclear if ordered[at:] and ordered[at] <= hi else missing

    ends = [(end.astype(float) if x.is_float else end).ravel().tolist() for end in (x.lo, x.hi)]
    found = np.array(list(map(find, *ends)), int).reshape(x.shape)
    table = Bounds.exactly(np.concatenate([values, default.ravel(), default.ravel()]))
    return table[found, ...].undefined_where((found == unclear) | x.undefined)


def _hashable(key: Any) -> Any:
    """Return a dictionary key under which all NaNs are equal."""
    return None if isinstance(key, float) and np.isnan(key) else key


def dict_vectorizer(
    X: Parts, *, int64_vocabulary: Sequence[int] = (), string_vocabulary: Sequence[str] = ()
) -> Bounds:
    keys, values = X.parts
    vocabulary, other = (string_vocabulary, int64_vocabulary)[:: 1 if keys.dtype == STRING else -1]
    require(vocabulary and not other, "just the vocabulary of the keys' type is due")
    require(set(keys.known().tolist()) <= set(vocabulary), "a key is not in the vocabulary")
    return _placed(keys, values, vocabulary)


def cast_map(X: Parts, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1) -> Bounds:
    require(cast_to in CAST_TO, f"there is no cast_to {cast_to!r}")
    require(map_form in ("DENSE", "SPARSE"), f"there is no map_form {map_form!r}")
    keys, values = X.parts[0], convert(X.parts[1], CAST_TO[cast_to])
    if map_form == "DENSE":
        return _as_row(values)
    require(max_map > 0 and all(0 <= key < max_map for key in keys.known()), "a key must lie below max_map")
    affordable((max_map,))
    return _placed(keys, values, range(max_map))


def _placed(keys: Bounds, values: Bounds, order: Sequence[Any]) -> Bounds:
    """Return a map's values in this order of keys. A missing key gives zero, or an undefined string."""
    places = {key: place for place, key in enumerate(keys.known().tolist())}
    dtype: DType = values.dtype
    zero = Bounds.anything((1,), dtype) if dtype == STRING else Bounds.exactly(np.zeros(1, dtype))
    return _as_row(concat(values, zero, axis=0)[[places.get(key, -1) for key in order]])


def _as_row(x: Bounds) -> Bounds:
    """Return a batch of one row, on which exporters rely, although the specification speaks of a vector."""
    return x if chosen("map-as-vector") else reshaped(x, (1, x.size))


def zip_map(X: Bounds, **attrs: Any) -> Bounds:
    labels = one_list(attrs, "classlabels")
    require(X.ndim in (1, 2) and X.shape[-1] == labels.size, "X must have a column for each label")
    if len(set(labels.tolist())) < labels.size:
        raise CannotJudge("a label is repeated")
    order, each = np.argsort(labels), map_of(labels.dtype, FLOAT32)
    keys, rows = Bounds.exactly(labels[order]), X.moved(np.atleast_2d)
    affordable((rows.shape[0], 64))
    return Parts(sequence_of(each), [Parts(each, [keys, rows[row, order]]) for row in range(rows.shape[0])])
