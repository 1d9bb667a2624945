"""onnxruntime's Tokenizer, which skl2onnx writes for scikit-learn's text vectorisers."""

from collections.abc import Sequence

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import STRING
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import flags
from onnxfuzz.kernels.strings import compiled

_START, _END = "\x02", "\x03"


def tokenizer(
    X: Bounds,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str | None = None,
) -> Bounds:
    flags(mark=mark)
    require(X.ndim in (1, 2), "X must have the shape [C] or [N, C]")
    require(mincharnum > 0, "mincharnum must be positive")
    require(separators or tokenexp, "one of separators and tokenexp is due")
    if separators and tokenexp is not None:
        raise CannotJudge("only one of separators and tokenexp should be set")
    by_character = tuple(separators) == ("",) or tokenexp == "."
    require(mincharnum == 1 or not by_character, "no single character has mincharnum characters")
    if not X.shape[-1]:
        return X
    if not X.size:
        raise CannotJudge("the shape of the result for an input of the shape [0, C] is not said")
    texts = X.known().ravel().tolist()
    if by_character:
        rows = [list(text) for text in texts]
    elif tokenexp:
        rows = [_matches(text, tokenexp, mincharnum) for text in texts]
    else:
        rows = [[word for word in _split(text, separators) if len(word) >= mincharnum] for text in texts]
    if mark and not any(rows):
        raise CannotJudge("whether there are marks where no string has a token is not said")
    rows = [[_START, *row, _END] if mark else row for row in rows]
    width = max(map(len, rows))
    affordable((*X.shape, width))
    table = np.array([row + [pad_value] * (width - len(row)) for row in rows], STRING)
    return Bounds.exactly(table.reshape(*X.shape, width))


def _matches(text: str, pattern: str, shortest: int) -> list[str]:
    """The longest match at each place, from left to right."""
    tokens = [match.group() for match in compiled(pattern, longest=True).finditer(text)]
    return [token for token in tokens if len(token) >= shortest]


def _split(text: str, separators: Sequence[str]) -> list[str]:
    """Each separator in turn splits the pieces that the earlier ones left."""
    pieces = [text]
    for pattern in separators:
        pieces = [part for piece in pieces for part in _around(piece, pattern) if part]
    return pieces


def _around(text: str, pattern: str) -> list[str]:
    spans = [match.span() for match in compiled(pattern, longest=True).finditer(text)]
    if any(start == end for start, end in spans):
        raise CannotJudge("what a separator does that matches no character is not said")
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
