"""The operators of ai.onnx.ml that prepare features and name results."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.containers import from_python, held_by
from onnxfuzz.case.model import ML, Attrs, DType, usual_version
from onnxfuzz.kernels import ml_features
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, FORMATS, INT16, INT32, INT64, STRING
from onnxfuzz.ops.casting import cast_hazards
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.strings import WORDS

SUFFIXES = {STRING: "string", INT64: "int64", FLOAT32: "float"}
"""The word for each dtype in the names of attributes."""
_WHOLE = (0, 1, 2, 3, 4, 5, 7, 9, -1, -2, -3, -4)
_FRACTIONS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, -0.5, -1.0, -2.0, 0.25, np.inf, np.nan)


def distinct(site: Site, dtype: DType, count: int) -> list[Any]:
    """Draw up to 12 distinct values of the kind that tensors often hold, so that lookups find them."""
    choices: Sequence[Any] = WORDS if dtype == STRING else _FRACTIONS if dtype in FORMATS else _WHOLE
    return site.rng.sample(choices, count)


def numbers(site: Site, count: int) -> list[float]:
    """Draw numbers for an attribute. At times they are multiples of 1/2, which hit ties and thresholds."""
    rng = site.rng
    if rng.random() < 0.4:
        return [rng.randint(-4, 4) / 2 for _ in range(count)]
    return [rng.gauss(0, 0.7) for _ in range(count)]


def examples(site: Site, min_rank: int = 2) -> Value:
    """A table with at least one feature. At times it has rows enough to be shared out among threads."""
    rng, x = site.rng, site.upstream(min_rank, 2)
    if x and 0 < x.shape[-1] <= 32:
        return x
    rows = [site.size(300 if rng.random() < 0.15 else 6)] * (min_rank == 2 or rng.random() < 0.85)
    return site.operand((*rows, site.size(9, 1)))


def named_choices(attrs: Attrs) -> Iterator[str]:
    """Name the attributes that choose a formula. Tables of values are not notable."""
    for name in ("norm", "cast_to", "map_form", "kernel_type", "post_transform", "aggregate_function"):
        if attrs.get(name, "NONE") != "NONE":
            yield f"{name}={attrs[name]}"
    yield from (
        name for name in attrs if name.endswith("_tensor") or name in ("one_class", "prob_a", "zeros")
    )


def _among(site: Site, values: Sequence[Any]) -> Value:
    shape = tuple(site.size(5) for _ in range(site.rng.randint(0, 3)))
    return site.literal(
        np.array(site.rng.choices(values, k=prod(shape)), site.dtype).reshape(shape), site.dtype
    )


def _to_look_up(site: Site, keys: Sequence[Any]) -> Value:
    if site.upstream() or site.rng.random() < 0.6:
        return site.data()
    return _among(site, [*keys, *distinct(site, site.dtype, 2)])


def _draw_extractor(site: Site) -> Call:
    rng, x = site.rng, site.upstream(1)
    if not (x and x.shape[-1]):
        x = site.operand((*(site.size(4) for _ in range(rng.randint(0, 2))), site.size(9, 1)))
    count = site.size(6, 1)
    indices = np.array([rng.randrange(x.shape[-1]) for _ in range(count)])
    return Call([x, site.literal(indices.reshape(rng.choice(((count,), (1, count)))))], {})


def _draw_scaler(site: Site) -> Call:
    x = examples(site, 1)
    count = site.rng.choice((1, x.shape[-1]))
    return Call([x], {"offset": numbers(site, count), "scale": numbers(site, count)})


def _draw_imputer(site: Site) -> Call:
    rng, x = site.rng, examples(site, 1)
    kind, dtype = ("float", FLOAT32) if x.dtype in FORMATS else ("int64", INT64)
    attrs = {f"imputed_value_{kind}s": rng.choices(distinct(site, dtype, 4), k=rng.choice((1, x.shape[-1])))}
    missing = [*distinct(site, dtype, 2), *[np.nan] * (dtype == FLOAT32)]
    return Call([x], attrs | maybe(site, 0.8, **{f"replaced_value_{kind}": missing}))


def _draw_vectorizer(site: Site) -> Call:
    first = examples(site, 1)
    tables = [
        first,
        *(site.operand((*first.shape[:-1], site.size(5, 1))) for _ in range(site.rng.randint(0, 2))),
    ]
    sizes = [x.shape[-1] for x in tables]
    if site.rng.random() < 0.1:
        sizes[-1] = site.size(9)
    return Call(tables, {"inputdimensions": sizes})


def _listed(site: Site, prefix: str, values: Sequence[Any], dtype: DType, tensors: bool) -> dict[str, Any]:
    if dtype in SUFFIXES and not (tensors and site.rng.random() < 0.25):
        return {f"{prefix}_{SUFFIXES[dtype]}s": values}
    return {f"{prefix}_tensor": np.array(values, dtype)}


def _draw_label_encoder(site: Site) -> Call:
    rng, version, count = site.rng, usual_version(ML, site.opset), site.size(8, 1)
    if version == 1:
        classes = distinct(site, STRING, count)
        attrs = maybe(site, 0.5, default_int64=_WHOLE, default_string=WORDS)
        return Call([site.data()], {"classes_strings": classes, **attrs})
    tensors = version >= 4
    dtype = rng.choice((*SUFFIXES, *SUFFIXES, *((FLOAT64, INT32, INT16) if tensors else ())))
    keys, values = distinct(site, site.dtype, count), rng.choices(distinct(site, dtype, 8), k=count)
    if rng.random() < 0.15:
        keys[-1] = keys[0]
    attrs = _listed(site, "keys", keys, site.dtype, tensors) | _listed(site, "values", values, dtype, tensors)
    if rng.random() < 0.6:
        default = distinct(site, dtype, 1)
        as_tensor = "values_tensor" in attrs
        attrs |= (
            {"default_tensor": np.array(default, dtype)}
            if as_tensor
            else {f"default_{SUFFIXES[dtype]}": default[0]}
        )
    return Call([_to_look_up(site, keys)], attrs)


def _draw_category_mapper(site: Site) -> Call:
    count = site.size(8, 1)
    attrs = {"cats_int64s": distinct(site, INT64, count), "cats_strings": distinct(site, STRING, count)}
    default = {"default_int64": _WHOLE} if site.dtype == STRING else {"default_string": WORDS}
    x = _to_look_up(site, attrs[f"cats_{SUFFIXES[site.dtype]}s"])
    return Call([x], attrs | maybe(site, 0.7, **default))


def _draw_one_hot(site: Site) -> Call:
    dtype = STRING if site.dtype == STRING else INT64
    categories = distinct(site, dtype, site.size(8, 1))
    attrs = {f"cats_{SUFFIXES[dtype]}s": categories, **maybe(site, 0.4, zeros=(0, 1))}
    return Call(
        [_among(site, categories) if attrs.get("zeros") == 0 else _to_look_up(site, categories)], attrs
    )


def _map(site: Site, keys: Sequence[Any], values: Sequence[Any]) -> Value:
    entries = {key: site.rng.choice(values) for key in keys if site.rng.random() < 0.7}
    return site.literal(from_python(entries, site.dtype), site.dtype)


def _draw_dict_vectorizer(site: Site) -> Call:
    key, value = held_by(site.dtype)
    vocabulary = distinct(site, key, site.size(8, 1))
    return Call(
        [_map(site, vocabulary, distinct(site, value, 5))], {f"{SUFFIXES[key]}_vocabulary": vocabulary}
    )


def _draw_cast_map(site: Site) -> Call:
    rng, most = site.rng, site.size(9, 1)
    attrs = maybe(site, 0.8, cast_to=("TO_FLOAT", "TO_STRING", "TO_INT64"), map_form=("DENSE", "SPARSE"))
    sparse = attrs.get("map_form") == "SPARSE"
    values = [str(number) for number in _WHOLE] if held_by(site.dtype)[1] == STRING else numbers(site, 5)
    entries = _map(site, range(most) if sparse else distinct(site, INT64, most), values)
    return Call([entries], attrs | ({"max_map": most} if sparse or rng.random() < 0.2 else {}))


def _cast_map_hazards(inputs: Sequence[Any], attrs: Attrs) -> list[str]:
    return cast_hazards(inputs[0].parts[1], ml_features.CAST_TO[attrs.get("cast_to", "TO_FLOAT")])


def _draw_zip_map(site: Site) -> Call:
    x, dtype = site.upstream(1, 2), site.rng.choice((STRING, INT64))
    if not (x and 0 < x.shape[-1] <= len(WORDS) and x.shape[0] < 32):
        x = site.operand((*[site.size(5)] * (site.rng.random() < 0.85), site.size(8, 1)))
    return Call([x], {f"classlabels_{SUFFIXES[dtype]}s": distinct(site, dtype, x.shape[-1])})


def _encoder_traits(attrs: Attrs) -> Iterator[str]:
    yield from named_choices(attrs)
    if any(_without_repeats(attrs)):
        yield "a repeated key"


def _without_repeats(attrs: Attrs) -> Iterator[Attrs]:
    lists = {name: x for name, x in attrs.items() if name.startswith(("keys_", "values_"))}
    keys = [repr(key) for name, x in lists.items() if name.startswith("keys_") for key in np.ravel(x)]
    kept = [keys.index(key) for key in dict.fromkeys(keys)]
    if len(kept) < len(keys) and all(np.shape(x) == (len(keys),) for x in lists.values()):
        fewer = {
            name: x[kept] if isinstance(x, np.ndarray) else tuple(x[at] for at in kept)
            for name, x in lists.items()
        }
        yield {**attrs, **fewer}


ml_op = partial(Op, domain=ML, traits=named_choices)

OPS = [
    ml_op(
        "ArrayFeatureExtractor",
        ml_features.array_feature_extractor,
        _draw_extractor,
        "The result holds the elements at the indices along the last axis.",
        structural=(1,),
    ),
    ml_op(
        "Binarizer",
        ml_features.binarizer,
        lambda site: Call([site.data()], maybe(site, 0.7, threshold=_FRACTIONS[:-2])),
        "The result is 1 for a value above the threshold, and 0 for any other.",
    ),
    ml_op("Scaler", ml_features.scaler, _draw_scaler, "The result is (X - offset) * scale."),
    ml_op(
        "Imputer",
        ml_features.imputer,
        _draw_imputer,
        "An element that equals the replaced value becomes its feature's imputed value.",
    ),
    ml_op(
        "Normalizer",
        ml_features.normalizer,
        lambda site: Call([examples(site, 1)], maybe(site, 0.85, norm=("MAX", "L1", "L2"))),
        "Each row is divided by its largest element, or by its L1 or L2 norm, unless that is zero.",
    ),
    ml_op(
        "FeatureVectorizer",
        ml_features.feature_vectorizer,
        _draw_vectorizer,
        "The inputs are joined along their second axis, as floats.",
    ),
    ml_op(
        "LabelEncoder",
        ml_features.label_encoder,
        _draw_label_encoder,
        "Each element becomes the value of its key, or else the default. From version 4, the last of a "
        "repeated key counts, and the key NaN matches any NaN.",
        traits=_encoder_traits,
        simpler=_without_repeats,
    ),
    ml_op(
        "CategoryMapper",
        ml_features.category_mapper,
        _draw_category_mapper,
        "Each string becomes its integer, or each integer its string, or else the default.",
    ),
    ml_op(
        "OneHotEncoder",
        ml_features.one_hot_encoder,
        _draw_one_hot,
        "Each element becomes a row that is 1 at its category's index, and 0 elsewhere.",
        hazards=lambda inputs, _: cast_hazards(inputs[0], INT64) if inputs[0].is_float else [],
    ),
    ml_op(
        "DictVectorizer",
        ml_features.dict_vectorizer,
        _draw_dict_vectorizer,
        "The result holds the map's value for each word of the vocabulary, and zero for one that it lacks.",
    ),
    ml_op(
        "CastMap",
        ml_features.cast_map,
        _draw_cast_map,
        "The result holds the map's values in the order of their keys, or if sparse at their keys.",
        hazards=_cast_map_hazards,
        dynamic=True,
    ),
    ml_op(
        "ZipMap", ml_features.zip_map, _draw_zip_map, "Each row becomes a map from the labels to its values."
    ),
]
