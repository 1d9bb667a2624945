"""onnxruntime's Tokenizer."""

from math import prod
from typing import Any

import numpy as np

from onnxfuzz.kernels.dtypes import STRING
from onnxfuzz.kernels.tokenizer import tokenizer
from onnxfuzz.ops.description import Call, Site
from onnxfuzz.ops.strings import ODD_WORDS, WORDS
from onnxfuzz.ops.vendor import vendor

_SEPARATORS = (" ", " ", ",", r"\.", r"\s+", "[,;]", "ab", "é", "a|ab")
_TOKENS = ("[a-zA-Z0-9_]+", r"\w\w+", r"\S+", r"\pL+", "a|ab", "[a-c]{1,2}", "[^ ,]+", r"\b\w+\b", "a*")


def _draw(site: Site) -> Call:
    rng = site.rng
    attrs: dict[str, Any] = {"mark": rng.randrange(2), "pad_value": rng.choice(("#", "", "a", "é"))}
    if rng.random() < 0.15:
        attrs |= {"mincharnum": 1} | ({"separators": [""]} if rng.random() < 0.5 else {"tokenexp": "."})
    else:
        attrs["mincharnum"] = rng.choice((1, 1, 2, 3))
        if rng.random() < 0.5:
            attrs["tokenexp"] = rng.choice(_TOKENS)
        else:
            attrs["separators"] = rng.sample(_SEPARATORS, rng.randint(1, 3))
    # The kernel matches each string in Python, so even a long axis stays short.
    shape = (*[site.size(4)] * rng.randint(0, 1), min(site.size(6), 300))
    words = WORDS if rng.random() < 0.8 else WORDS + ODD_WORDS
    texts = [rng.choice(" ,").join(rng.choices(words, k=rng.randint(1, 5))) for _ in range(prod(shape))]
    return Call([site.upstream(1, 2) or site.either(np.array(texts, STRING).reshape(shape))], attrs)


OPS = [
    vendor(
        "Tokenizer",
        tokenizer,
        _draw,
        "Each string is cut into the longest matches of tokenexp, or into what lies between its separators. "
        "Tokens shorter than mincharnum are dropped, and the rest are marked and then padded.",
        "X:T -> Y:T",
        {"T": "string"},
        dynamic=True,
    )
]
