"""Tokenizer, on the examples of its description and on the forms that skl2onnx writes."""

import numpy as np
import pytest

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import STRING
from onnxfuzz.kernels.tokenizer import tokenizer


@pytest.mark.parametrize(
    ("texts", "attrs", "tokens"),
    [
        (["a b", "c  d,e f"], {"separators": [" ", ","]}, [["a", "b", "#", "#"], ["c", "d", "e", "f"]]),
        (["to a cat!"], {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 2}, [["to", "cat"]]),
        (["ab"], {"tokenexp": "a|ab"}, [["ab"]]),
        (["é1", ""], {"separators": [""], "mark": 1}, [["\2", "é", "1", "\3"], ["\2", "\3", "#", "#"]]),
        (["é,éé"], {"separators": [","], "mincharnum": 2}, [["éé"]]),
        ([" "], {"separators": [" "]}, [[]]),
    ],
)
def test_tokens(texts, attrs, tokens):
    x = Bounds.exactly(np.array(texts, STRING))
    y = tokenizer(x, **{"mark": 0, "mincharnum": 1, "pad_value": "#", **attrs})
    assert y.lo.tolist() == y.hi.tolist() == tokens
