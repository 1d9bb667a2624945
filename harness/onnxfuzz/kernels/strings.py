"""Operators on text."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms
from onnxfuzz.kernels.bounds import Bounds, either, strings
from onnxfuzz.kernels.dtypes import FLOAT32, INT64, STRING, Array
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, affordable, require
from onnxfuzz.kernels.operands import broadcast, flags, uncertain

_WHITESPACE = " \t\n\r\f\v"
_CASES: dict[str, Callable[[str], str]] = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}


def string_concat(X: Bounds, Y: Bounds) -> Bounds:
    broadcast(X.shape, Y.shape)
    joined = X.lo + Y.lo
    return strings(joined, joined).undefined_where(uncertain(X, Y))


def regex_full_match(X: Bounds, *, pattern: str = "") -> Bounds:
    expression = compiled(pattern)
    matches = np.array([expression.fullmatch(text) is not None for text in X.lo.flat], bool)
    return Bounds.exactly(matches.reshape(X.shape)).undefined_where(uncertain(X))


@lru_cache(maxsize=256)
def compiled(pattern: str, *, longest: bool = False) -> Any:
    """With `longest`, a search gives the longest match at the leftmost place, and not the first one."""
    import re2

    options = re2.Options()
    options.log_errors, options.longest_match = False, longest
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise InvalidOperands("the pattern is not in RE2's syntax") from None


def string_normalizer(
    X: Bounds,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Bounds:
    flags(is_case_sensitive=is_case_sensitive)
    require(case_change_action in _CASES, f"there is no case_change_action {case_change_action!r}")
    require(X.ndim == 1 or X.shape[:-1] == (1,), "X must have the shape [C] or [1, C]")
    if not X.size:
        raise CannotJudge("whether an input without elements gives one empty string is not said")
    words = X.known().ravel().tolist()
    fold = str if is_case_sensitive else str.lower
    if stopwords and not is_case_sensitive and any(_depends_on(locale, w) for w in (*words, *stopwords)):
        raise CannotJudge("which words are stop words depends on the locale")
    dropped = set(map(fold, stopwords))
    kept = [word for word in words if fold(word) not in dropped] or [""]
    shape = (*X.shape[:-1], len(kept))
    changed = np.array([_CASES[case_change_action](word) for word in kept], STRING).reshape(shape)
    unclear = [case_change_action != "NONE" and _depends_on(locale, word) for word in kept]
    return Bounds.exactly(changed).undefined_where(np.reshape(unclear, shape))


def _depends_on(locale: str, word: str) -> bool:
    """Whether changing a word's letter case depends on the locale.

    In English it does not if each letter's two cases map to each other and to no third letter.
    """
    letters = [letter for letter in word if letter.lower() != letter.upper()]
    if locale and not locale.startswith("en"):
        return any(not letter.isascii() or letter in "iI" for letter in letters)
    return any(c not in (c.upper().lower(), c.lower().upper()) or c in "Σİ" for c in letters)


def string_split(X: Bounds, *, delimiter: str = "", maxsplit: int | None = None) -> tuple[Bounds, Bounds]:
    if maxsplit is not None and maxsplit < 0:
        raise CannotJudge("maxsplit is negative")
    texts = X.known().ravel().tolist()
    if delimiter:
        if texts and not any(texts):
            raise CannotJudge("whether an empty string has a substring is not said")
        rows = [text.split(delimiter, -1 if maxsplit is None else maxsplit) for text in texts]
    else:
        rows = [_words(text, maxsplit) for text in texts]
    width = max(map(len, rows), default=0)
    affordable((*X.shape, width))

    def padded(rows: list[list[str]]) -> Bounds:
        table = np.array([row + [""] * (width - len(row)) for row in rows], STRING)
        return Bounds.exactly(table.reshape(*X.shape, width))

    counts = np.array(list(map(len, rows)), INT64).reshape(X.shape)
    least = Bounds.exactly(np.where(X.lo == "", 0, counts))
    # What `maxsplit` leaves unsplit may keep the whitespace at its end, or lose it.
    trimmed = rows if delimiter else [[word.rstrip(_WHITESPACE) for word in row] for row in rows]
    pieces = padded(rows) if trimmed == rows else either(padded(trimmed), padded(rows))
    return pieces, either(least, Bounds.exactly(counts)) if delimiter and "" in texts else least


def _words(text: str, maxsplit: int | None) -> list[str]:
    if re.search(f"[^\\S{_WHITESPACE}]", text):
        raise CannotJudge("whether spaces outside ASCII are whitespace is not said")
    return text.split(None, -1 if maxsplit is None else maxsplit)


def tfidf_vectorizer(
    X: Bounds,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Bounds:
    require(mode in ("TF", "IDF", "TFIDF"), f"there is no mode {mode!r}")
    require(X.ndim in (1, 2), "X must have rank 1 or 2")
    require(0 < min_gram_length <= max_gram_length and max_skip_count >= 0, "a length is out of range")
    pool, other = (pool_strings, pool_int64s) if X.dtype == STRING else (pool_int64s, pool_strings)
    require(pool and not other, "just the pool of the input's type is due")
    grams = _grams(pool, ngram_counts)
    require(len(ngram_indexes) == len(grams), "ngram_indexes must have an entry for each n-gram")
    require(min(ngram_indexes, default=-1) >= 0, "ngram_indexes must not be negative")
    require(len(weights) in (0, len(grams)), "weights must have an entry for each n-gram")
    if len(set(grams)) < len(grams) or len(set(ngram_indexes)) < len(grams):
        raise CannotJudge("an n-gram or its index is repeated")
    shape = (*X.shape[:-1], max(ngram_indexes) + 1)
    affordable(shape)
    affordable((X.size, len(ngram_counts), min(max_skip_count + 1, X.shape[-1])))
    rows, counts = np.atleast_2d(X.lo), np.zeros(shape)
    lengths = range(min_gram_length, min(max_gram_length, len(ngram_counts)) + 1)
    for row, out in zip(rows.tolist(), np.atleast_2d(counts), strict=True):
        found = _found(row, lengths, max_skip_count)
        out[list(ngram_indexes)] = [found[gram] for gram in grams]
    counts = np.minimum(counts, 1) if mode == "IDF" else counts
    result = Bounds(counts, counts, FLOAT32)
    if weights and mode != "TF":
        values: Array = counts.copy()
        values[..., list(ngram_indexes)] *= weights
        # The weight may be added once for each time that the n-gram is found.
        result = Terms(values, None, np.abs(values), int(counts.max(initial=1)), FLOAT32).total()
    return result.undefined_where((X.lo < X.hi).any(-1, keepdims=True))


def _grams(pool: Sequence[Any], starts: Sequence[int]) -> list[tuple[Any, ...]]:
    grams = []
    for length, (start, end) in enumerate(pairwise([*starts, len(pool)]), 1):
        require(
            0 <= start <= end <= len(pool) and not (end - start) % length, "ngram_counts misfits the pool"
        )
        grams += [tuple(pool[at : at + length]) for at in range(start, end, length)]
    return grams


def _found(row: list[Any], lengths: range, skips: int) -> Counter[tuple[Any, ...]]:
    """Each n-gram whose tokens lie one step apart, for every step up to `skips` + 1."""
    return Counter(
        tuple(row[at : at + step * (length - 1) + 1 : step])
        for length in lengths
        for step in range(1, 2 if length == 1 else min(skips + 1, len(row)) + 1)
        for at in range(len(row) - step * (length - 1))
    )
