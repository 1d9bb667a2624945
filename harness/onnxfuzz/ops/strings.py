"""Operators on text."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels import strings
from onnxfuzz.kernels.dtypes import STRING
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import draw_binary, maybe

WORDS = ("a", "b", "ab", "B", "the", "The", "cat", "1", "", "a b", "a,b,,c", "é")
"""There are few words, so that lookups find them. Tensors and attributes draw on the same ones."""
ODD_WORDS = (
    *(
        " ",
        " a  b ",
        "a\tb\n",
        ",",
        ",a,",
        "aaa",
        "a\0b",
        "É",
        "straße",
        "İ",
        "日本語",
        "e\u0301",
        "\U0001f600",
    ),
    *("x" * 15, "x" * 16, "long words " * 30, "-1", "2.5", "NaN", "_Unused"),
)
"""Awkward strings: separators at the ends, a NUL, every length of UTF-8, and lengths around the limit of the
small-string optimisation.
"""
_ATOMS = (
    "a",
    "b",
    ".",
    "[a-c]",
    "[^a]",
    r"\w",
    r"\d",
    r"\s",
    r"\pL",
    "é",
    "(a|ab)",
    "(?i:the)",
    ",",
    "(?s:.)",
)
_REPEATS = ("", "", "*", "+", "?", "*?", "{2}", "{1,3}")


def _draw_regex(site: Site) -> Call:
    rng = site.rng
    pattern = "".join(rng.choice(_ATOMS) + rng.choice(_REPEATS) for _ in range(rng.randint(0, 3)))
    return Call([site.data()], {"pattern": pattern + rng.choice(("", "", ".*", "$", "|cat"))})


def _draw_normalizer(site: Site) -> Call:
    rng, x = site.rng, site.upstream(1, 1)
    attrs = maybe(site, 0.6, case_change_action=("NONE", "LOWER", "UPPER"), is_case_sensitive=(0, 1, 1))
    attrs |= maybe(site, 0.6, locale=("C.UTF-8", "C.UTF-8", "C", "en_US.UTF-8"))
    if rng.random() < 0.7:
        attrs["stopwords"] = rng.sample(WORDS, rng.choice((1, 2, 4, len(WORDS))))
    return Call([x or site.operand((*[1] * rng.randint(0, 1), site.size(12)))], attrs)


def _locale_hazards(inputs: Sequence[Any], attrs: Attrs) -> list[str]:
    """Report a hazard if letter case matters, as the locales and their default depend on the machine."""
    uses_case = attrs.get("case_change_action", "NONE") != "NONE" or not attrs.get("is_case_sensitive")
    return ["locale that the machine may lack"] if uses_case else []


def _draw_split(site: Site) -> Call:
    attrs = maybe(site, 0.6, delimiter=("", " ", ",", ",", "a", "aa", "é", ",,"))
    return Call([site.data(0, 3)], attrs | maybe(site, 0.4, maxsplit=(0, 1, 2, 100)), (True, True))


def _draw_tfidf(site: Site) -> Call:
    rng, is_text = site.rng, site.dtype == STRING
    tokens: Sequence[Any] = rng.sample(WORDS if is_text else range(-2, 6), 3)
    shape = (*[site.size(4)] * rng.randint(0, 1), site.size(12))
    x = site.upstream(1, 2) or site.literal(
        np.array(rng.choices(tokens, k=prod(shape)), site.dtype).reshape(shape), site.dtype
    )
    longest = rng.randint(1, 3)
    grams = [
        sorted({tuple(rng.choices(tokens, k=length)) for _ in range(rng.randint(length == longest, 4))})
        for length in range(1, longest + 1)
    ]
    count, most = sum(map(len, grams)), rng.randint(1, longest)
    attrs = {
        "mode": rng.choice(("TF", "IDF", "TFIDF")),
        "min_gram_length": rng.randint(1, most),
        "max_gram_length": most,
        "max_skip_count": rng.choice((0, 0, 1, 2, 20)),
        "ngram_counts": [0, *accumulate(n * len(group) for n, group in enumerate(grams[:-1], 1))],
        "ngram_indexes": rng.sample(range(count + rng.randint(0, 2)), count)
        if rng.random() < 0.5
        else [*range(count)],
        "pool_strings" if is_text else "pool_int64s": [t for group in grams for gram in group for t in gram],
    }
    if rng.random() < 0.6:
        attrs["weights"] = [rng.randint(-4, 12) / 4 for _ in range(count)]
    return Call([x], attrs)


def _tfidf_traits(attrs: Attrs) -> Iterator[str]:
    yield f"mode={attrs.get('mode')}"
    yield from (name for name in ("weights", "max_skip_count") if attrs.get(name))


OPS = [
    Op(
        "StringConcat",
        strings.string_concat,
        draw_binary,
        "The result is X followed by Y, after broadcasting.",
    ),
    Op(
        "RegexFullMatch",
        strings.regex_full_match,
        _draw_regex,
        "The result is whether the whole of each string matches the RE2 pattern.",
        traits=lambda attrs: attrs.keys(),
    ),
    Op(
        "StringNormalizer",
        strings.string_normalizer,
        _draw_normalizer,
        "Stop words are removed, and the rest get the case that is asked for. If none is left, the result is "
        "one empty string.",
        hazards=_locale_hazards,
        dynamic=True,
    ),
    Op(
        "StringSplit",
        strings.string_split,
        _draw_split,
        "Each string is split at the delimiter, or else at runs of whitespace, at most maxsplit times. The "
        "substrings are padded with empty strings, and counted.",
        traits=lambda attrs: [name for name, value in attrs.items() if value != ""],
        dynamic=True,
    ),
    Op(
        "TfIdfVectorizer",
        strings.tfidf_vectorizer,
        _draw_tfidf,
        "Element ngram_indexes[i] is how often n-gram i of the pool occurs (for IDF, at most 1), and for IDF "
        "and TFIDF is multiplied by weights[i].",
        traits=_tfidf_traits,
    ),
]
