import json

import numpy as np
import onnx.parser
import pytest

import onnxfuzz
from onnxfuzz.case.reading import read_cases
from onnxfuzz.errors import BadInput
from support.findings import cli

X, A, B = np.float32([1, 2]), np.float32([3, 4]), np.float32([5, 7])


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> g {text}')


SUB = parsed("(float[2] x, float[2] a, float[2] b) => (float[2] y) { t = Sub(a, b) y = Mul(x, t) }")


def loaded(folder, model, *positional, **named):
    onnx.save(model, folder / "m.onnx")
    np.savez(folder / "m.npz", *positional, **named)
    return read_cases(folder / "m.onnx")[0]


def test_keys_that_differ_only_in_case_match_by_name(tmp_path):
    assert np.array_equal(loaded(tmp_path, SUB, X=X, B=B, A=A).case.feeds, [X, A, B])


def test_names_that_differ_only_in_case_stay_apart(tmp_path):
    model = parsed("(float[2] ab, float[2] AB) => (float[2] y) { y = Sub(ab, AB) }")
    assert np.array_equal(loaded(tmp_path, model, AB=B, ab=A).case.feeds, [A, B])
    with pytest.raises(BadInput, match="'Ab' is not an input"):
        loaded(tmp_path, model, Ab=B, ab=A)


def test_a_key_in_another_case_overrides_a_default_weight(tmp_path):
    model = parsed("(float[2] x, float[2] w = {1, 1}) => (float[2] y) { y = Sub(x, w) }")
    assert np.array_equal(loaded(tmp_path, model, W=B, x=X).case.feeds, [X, B])


@pytest.mark.parametrize("keys", [("p", "q", "r"), ("x", "a", "c"), ("arr_x", "arr_b", "arr_a")])
def test_unknown_keys_are_refused_with_both_sets_of_names(tmp_path, keys):
    feeds = dict(zip(keys, (X, A, B), strict=True))
    for attempt in (lambda: loaded(tmp_path, SUB, **feeds), lambda: onnxfuzz.check(SUB, feeds)):
        with pytest.raises(BadInput) as caught:
            attempt()
        assert "['x', 'a', 'b']" in str(caught.value) and str(list(keys)) in str(caught.value)


def test_a_misspelt_key_is_refused_where_the_model_has_one_input():
    with pytest.raises(BadInput, match="'xx' is not an input"):
        onnxfuzz.check(parsed("(float[2] x) => (float[2] y) { y = Neg(x) }"), {"xx": X})


def test_arrays_without_names_are_positional(tmp_path):
    assert np.array_equal(loaded(tmp_path, SUB, X, A, B).case.feeds, [X, A, B])
    assert np.array_equal(loaded(tmp_path, SUB, X, B, a=A).case.feeds, [X, A, B])


def test_the_tensors_of_a_test_folder_match_by_name_where_they_have_one(tmp_path):
    def feeds(model, *tensors):
        (tmp_path / "test_data_set_0").mkdir(exist_ok=True)
        onnx.save(model, tmp_path / "model.onnx")
        for index, (name, value) in enumerate(tensors):
            path = tmp_path / f"test_data_set_0/input_{index}.pb"
            onnx.save_tensor(onnx.numpy_helper.from_array(value, name), path)
        return read_cases(tmp_path)[0].case.feeds

    assert np.array_equal(feeds(parsed("(float[2] x) => (float[2] y) { y = Neg(x) }"), ("old", X)), [X])
    assert np.array_equal(feeds(SUB, ("X", X), ("B", B), ("A", A)), [X, A, B])
    assert np.array_equal(feeds(SUB, ("", X), ("", A), ("", B)), [X, A, B])
    with pytest.raises(BadInput, match="'right' is not an input"):
        feeds(SUB, ("x", X), ("right", B), ("left", A))


def identity(kind):
    return parsed(f"({kind}[2] x) => ({kind}[2] y) {{ y = Identity(x) }}")


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("float", [0.1, np.inf], np.float32([0.1, np.inf])),
        ("float16", [0.1, np.nan], np.float16([0.1, np.nan])),
        ("float", [1, 2], np.float32([1, 2])),
        ("int32", [-(2**31), 7], np.int32([-(2**31), 7])),
        ("uint8", [0.0, 255.0], np.uint8([0, 255])),
        ("bool", [0, 1], np.array([False, True])),
    ],
)
def test_pythons_own_numbers_are_converted_where_they_fit(tmp_path, kind, values, expected):
    (feed,) = loaded(tmp_path, identity(kind), x=values).case.feeds
    np.testing.assert_array_equal(feed, expected, strict=True)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float16", 70000.0),
        ("float", 2**24 + 1),
        ("int32", 2**31),
        ("uint64", -1),
        ("int32", 1.5),
        ("int64", np.nan),
        ("bool", 2),
    ],
)
def test_a_value_that_does_not_fit_is_named(tmp_path, kind, value):
    with pytest.raises(BadInput, match=f"cannot hold its value {value}"):
        loaded(tmp_path, identity(kind), x=[0, value])


def test_the_result_says_that_an_input_was_converted(tmp_path):
    note = "(input 'x' was converted from float64 to float32)"
    result = onnxfuzz.check(identity("float"), {"x": [0.5, 1.5]})
    assert (result.verdict, result.detail) == ("ok", note)
    loaded(tmp_path, identity("float"), x=[0.5, 1.5])
    assert json.loads(cli("check", str(tmp_path / "m.onnx"), "--json").stdout)[0]["detail"] == note
