"""Operators that draw random numbers."""

from functools import partial
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from onnxfuzz.case.model import DType
from onnxfuzz.kernels import randomness
from onnxfuzz.kernels.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, INTEGERS
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import maybe, uniform

_UNIFORM: dict[str, tuple[float, ...]] = {"low": (-1.0, 0.5, -100.0, 1.0), "high": (1.0, 2.0, 1.5, 1000.0)}
_NORMAL = {"mean": (1.0, -3.0, 100.0), "scale": (0.5, 2.0, 0.001, 0.01, 0.0)}


def _options(site: Site, dtype: DType | None, **parameters: tuple[Any, ...]) -> dict[str, Any]:
    typed = {} if dtype is None else {"dtype": np_dtype_to_tensor_dtype(dtype)}
    return typed | maybe(site, 0.5, seed=(0.0, 1.0, -2.5, 1e30), **parameters)


def _draw_shaped(parameters: dict[str, tuple[float, ...]], site: Site) -> Call:
    shape = [site.size(9) for _ in range(site.rng.randint(1, 3))]
    plain = site.dtype == FLOAT32 and site.rng.random() < 0.5
    return Call([], {"shape": shape, **_options(site, None if plain else site.dtype, **parameters)})


def _draw_like(parameters: dict[str, tuple[float, ...]], site: Site) -> Call:
    x, dtype = site.data(), site.rng.choice((FLOAT32, FLOAT32, FLOAT64, FLOAT16))
    same = x.dtype.kind == "f" and site.rng.random() < 0.6
    return Call([x], _options(site, None if same else dtype, **parameters))


def _draw_bernoulli(site: Site) -> Call:
    rng = site.rng
    p = uniform(site, tuple(site.size(9) for _ in range(rng.randint(0, 3))), 0, 1)
    dtype = rng.choice((BOOL, FLOAT32, FLOAT64, *INTEGERS)) if rng.random() < 0.5 else None
    return Call([site.either(np.asarray(p).astype(site.dtype))], _options(site, dtype))


def _draw_multinomial(site: Site) -> Call:
    rng = site.rng
    logits = site.data(2, 2)
    if not logits.shape[1] or rng.random() < 0.3:
        values = uniform(site, (site.size(4), site.size(20, 1)), -2, 2)
        logits = site.either(
            np.where((values < 0) & (values < values.max(1, keepdims=True)), -np.inf, values).astype(
                site.dtype
            )
        )
    return Call([logits], _options(site, rng.choice((None, INT32, INT64)), sample_size=(1, 2, 5, 17)))


_random = partial(Op, random=True)
_IN_RANGE = "Each element lies between low and high."
_NEAR_MEAN = (
    "Each element is drawn from a normal distribution, so it lies within ten times `scale` of the mean."
)

OPS = [
    _random("RandomUniform", randomness.uniform, partial(_draw_shaped, _UNIFORM), _IN_RANGE),
    _random("RandomUniformLike", randomness.uniform_like, partial(_draw_like, _UNIFORM), _IN_RANGE),
    _random("RandomNormal", randomness.normal, partial(_draw_shaped, _NORMAL), _NEAR_MEAN),
    _random("RandomNormalLike", randomness.normal_like, partial(_draw_like, _NORMAL), _NEAR_MEAN),
    _random(
        "Bernoulli",
        randomness.bernoulli,
        _draw_bernoulli,
        "Each element is 1 with its probability p, and else 0: always 1 where p is 1, and 0 where it is 0.",
        structural=(0,),
    ),
    _random(
        "Multinomial",
        randomness.multinomial,
        _draw_multinomial,
        "Each sample is the index of a class of its row, whose log-probability is not -inf.",
    ),
]
