import numpy as np
import onnx
import pytest

from onnxfuzz.case import codec
from onnxfuzz.case.model import Options
from onnxfuzz.errors import BadInput, NewerFormat
from support.examples import div, lstm, lstm_tensors

FORMAT_1 = (
    "080842040a0010113a451204636173650a0e0a01610a016212016322034469762a0b10064201624a04020000005a0f0a0161"
    "120a0a08080612040a020802620f0a0163120a0a08080612040a0208023a132a11080210064201614a0807000000f9ffffff"
    "724c0a086f6e6e7866757a7a12407b22666f726d6174223a312c226f7074696d697365223a66616c73652c22746872656164"
    "73223a322c2264697361626c6564223a5b5d2c2272756e73223a317d"
)


def test_a_case_of_format_1_opens():
    case = codec.decode(bytes.fromhex(FORMAT_1))
    assert case.graph.ops == ["Div"]
    assert case.options == Options(optimise=False, threads=2)
    assert {name: x.tolist() for name, x in case.tensors().items()} == {"a": [7, -7], "b": 2}
    assert list(case.graph.constants) == ["b"]


def test_a_stored_case_is_a_valid_onnx_model_and_reads_back_whole():
    case = lstm(lstm_tensors(), clip=0.5, activations=("Relu", "Elu", "Tanh"), activation_alpha=(2.0,)).case
    data = codec.encode(case)
    onnx.checker.check_model(onnx.load_from_string(data), full_check=True)
    again = codec.decode(data)
    assert again.graph.nodes == case.graph.nodes
    assert codec.encode(again) == data


def test_other_bytes_are_refused():
    data = codec.encode(div([1], [2], np.int64).case)
    for cut in range(len(data)):
        with pytest.raises(BadInput):
            codec.decode(data[:cut])
    with pytest.raises(NewerFormat):
        codec.decode(data.replace(b'"format":1', b'"format":3'))
