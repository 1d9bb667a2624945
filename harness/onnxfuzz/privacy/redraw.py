"""Replaces a user's values with unrelated ones of the same type, shape and range."""

import hashlib
import math

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FORMATS, LIMITS, SMALL_INTEGERS

_FORMULAS = (0.5, 1 / 6, 0.2, math.sqrt(2), math.sqrt(0.5), math.sqrt(2 / math.pi), 0.044715, 1.702)
_COMMON = np.array([2, 3, 4, 6, 127, 128, 255, *_FORMULAS, *(10.0**n for n in (-12, -8, -6, -5, -3, 4, 9))])
"""Scalars of the usual formulas, such as GELU's, by which optimisers recognise a pattern."""


class Redrawer:
    """Draws the replacement values. Equal tensors, and equal strings, get equal replacements.

    The draws depend on `secret`, so nobody can confirm a guess at an original value by repeating them.
    """

    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def text(self, text: str) -> str:
        return text and f"s{self._digest(text.encode(errors='replace')).hex()[:8]}"

    def tensor(self, values: Array, *, indices: bool = False) -> Array:
        """Shuffle the elements, and replace each by a random number between the same two powers of two.

        Zeros, ones, NaN, infinities and the limits of the type are only shuffled. New `indices` are no larger
        than the old ones, so they stay in bounds.
        """
        dtype = values.dtype
        if containers.is_container(dtype):
            parts = [self.tensor(part) for part in containers.parts(values)]
            if containers.kind_of(dtype) == "map":
                parts[0] = np.sort(self.labels(containers.parts(values)[0]))
            return containers.container(dtype, parts)
        if dtype.hasobject:
            return np.array([self.text(str(text)) for text in values.flat], dtype).reshape(values.shape)
        rng = np.random.default_rng(list(self._digest(values.tobytes())))
        flat = values.flatten()
        rng.shuffle(flat)
        with np.errstate(all="ignore"):
            if dtype.kind == "c":
                flat = (self.tensor(flat.real) + 1j * self.tensor(flat.imag)).astype(dtype)
            elif dtype != BOOL and flat.size and not _is_common(flat):
                flat = np.where(_is_special(flat), flat, _in_same_octave(flat, rng, indices))
        return flat.astype(dtype, copy=False).reshape(values.shape)

    def labels(self, values: Array) -> Array:
        """Replace keys or class labels, and keep them distinct. Those that only count up from 0 are kept."""
        if values.dtype not in LIMITS:
            return self.tensor(values)
        distinct, places = np.unique(values, return_inverse=True)
        if np.array_equal(distinct, np.arange(distinct.size)):
            return values
        rng = np.random.default_rng(list(self._digest(distinct.tobytes())))
        new = rng.choice(4 * distinct.size, distinct.size, replace=False)
        return np.asarray(new[places], values.dtype).reshape(values.shape)

    def _digest(self, data: bytes) -> bytes:
        return hashlib.sha256(self._secret + data).digest()


def _is_common(flat: Array) -> bool:
    if flat.size != 1:
        return False
    size = abs(float(flat[0]))
    return bool((_COMMON.astype(flat.dtype if flat.dtype in FORMATS else float).astype(float) == size).any())


def _is_special(flat: Array) -> Array:
    if flat.dtype in LIMITS:
        return np.isin(flat, np.array(LIMITS[flat.dtype], flat.dtype)) | (abs(flat) <= 1)
    size = abs(flat if flat.dtype.kind == "f" else flat.astype(FLOAT32))
    largest = FORMATS[flat.dtype].largest if flat.dtype in FORMATS else np.inf
    return np.asarray(~np.isfinite(size) | (size == 0) | (size == 1) | (size == largest))


def _in_same_octave(flat: Array, rng: np.random.Generator, indices: bool) -> Array:
    wide = flat.astype(np.float64)
    fraction, exponent = np.frexp(wide)
    # Stay below the next power of two, because a narrow float could round up to it or overflow.
    top = np.abs(fraction) if indices else 0.998
    new = np.ldexp(np.copysign(0.5 + (top - 0.5) * rng.random(flat.size), fraction), exponent)
    if flat.dtype in LIMITS or flat.dtype in SMALL_INTEGERS:
        return np.asarray(np.trunc(new).astype(flat.dtype))
    whole = np.array_equal(wide, np.trunc(wide))
    narrow = (np.trunc(new) if whole else new).astype(flat.dtype)
    return np.asarray(np.where(np.isfinite(narrow.astype(np.float64)), narrow, flat))
