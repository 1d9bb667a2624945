import gzip
import io
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import Options
from onnxfuzz.case.reading import find_sources, read_cases
from onnxfuzz.engines.registry import adapter_for
from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.triage.store import Store
from support.findings import add, division, finding
from support.paths import REGRESSIONS

TEXT = """\
<ir_version: 8, opset_import: ["" : 14]>
g (float[N, 3] a, float[3] b) => (float[N, 3] y) <float[3] w = {1, 2, 4}> {
    t = Div(a, b)
    y = Mul(t, w)
}
"""
A, B = np.arange(6, dtype=np.float32).reshape(2, 3), np.array([1, 2, 3], np.float32)


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(TEXT), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def feeds(*paths):
    (loaded,) = read_cases(*paths)
    return [feed.tolist() for feed in loaded.case.feeds]


def refused(says, *paths, naming=None):
    with pytest.raises(BadInput, match=says) as caught:
        read_cases(*paths)
    assert str(naming or paths[-1]) in str(caught.value)


def test_a_folder_of_test_folders():
    cases = {loaded.label: loaded for loaded in read_cases(REGRESSIONS)}
    assert set(cases) == {str(path.parent) for path in REGRESSIONS.glob("*/model.onnx")}
    lstm = cases[str(REGRESSIONS / "control-lstm")]
    assert len(lstm.given) == len(lstm.case.graph.outputs) == 2
    assert codec.model_bytes(lstm.case.graph) == (REGRESSIONS / "control-lstm/model.onnx").read_bytes()


def test_each_data_set_is_a_case_in_numeric_order(tmp_path):
    for number in (10, 2, 1):
        write_folder(division(a=(number, 0)), tmp_path, [np.array([number // 3, 0], np.int32)])
        (tmp_path / "test_data_set_0").rename(tmp_path / f"test_data_set_{number}")
    for path in (tmp_path, tmp_path / "model.onnx"):
        assert [(c.case.feeds[0][0], c.given[0][0]) for c in read_cases(path)] == [(1, 0), (2, 0), (10, 3)]


def test_the_label_is_the_path_as_given():
    given = f"{REGRESSIONS}/./control-lstm/"
    assert [loaded.label for loaded in read_cases(given)] == [given]


def test_inputs_by_name_by_position_and_beside_the_model(model, tmp_path):
    expected, elsewhere = [A.tolist(), B.tolist()], tmp_path / "elsewhere"
    elsewhere.mkdir()
    np.savez(elsewhere / "named.npz", b=B, a=np.asfortranarray(A).astype(">f4"))
    np.savez(elsewhere / "unnamed.npz", A, B)
    for name, value in (("a", A), ("b", B), ("first", A), ("second", B)):
        np.save(elsewhere / f"{name}.npy", value)
    for names in (["named.npz"], ["unnamed.npz"], ["b.npy", "a.npy"], ["first.npy", "second.npy"]):
        assert feeds(model, *(elsewhere / name for name in names)) == expected
    assert feeds(elsewhere / "named.npz", model) == expected
    assert len(read_cases(model, elsewhere / "named.npz", elsewhere / "unnamed.npz")) == 2
    for names in (["named.npz"], ["a.npy", "b.npy"]):
        moved = [(elsewhere / name).rename(tmp_path / name) for name in names]
        assert feeds(model) == feeds(tmp_path) == expected
        for path in moved:
            path.unlink()


def test_bfloat16_survives_numpys_files(tmp_path):
    case = division(dtype=ml_dtypes.bfloat16)
    (tmp_path / "m.onnx").write_bytes(codec.model_bytes(case.graph))
    np.savez(tmp_path / "m.npz", *case.feeds)
    assert feeds(tmp_path / "m.onnx") == [[6, 9], [3, 2]]


def test_a_model_alone_gets_the_same_inputs_each_time(model):
    (loaded,) = read_cases(model)
    assert loaded.made_up
    assert [(feed.dtype, feed.shape) for feed in loaded.case.feeds] == [(A.dtype, (2, 3)), (B.dtype, (3,))]
    assert feeds(model) == feeds(model)


def test_a_made_up_image_has_room_for_a_convolution(tmp_path):
    (tmp_path / "m.txt").write_text(
        '<ir_version: 8, opset_import: ["" : 14]>'
        "g (float[N, 3, H, W] x, float[4, 3, 7, 7] w, float[W] row) => (float[N, 4, ?, ?] y) {"
        "t = Add(x, row) y = Conv(t, w) }"
    )
    (loaded,) = read_cases(tmp_path / "m.txt")
    assert [feed.shape for feed in loaded.case.feeds] == [(2, 3, 64, 64), (4, 3, 7, 7), (64,)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("syntax", ["onnxtxt", "textproto", "json"])
def test_text_models(model, tmp_path, syntax, encoding):
    text = onnx.serialization.registry.get(syntax).serialize_proto(onnx.load(model)).decode()
    (tmp_path / "typed.txt").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    graph = read_cases(tmp_path / "typed.txt")[0].case.graph
    assert (graph.ops, graph.constants["w"].tolist()) == (["Div", "Mul"], [1, 2, 4])


def test_a_crash_file_of_any_name_keeps_its_options(tmp_path):
    data = codec.encode(division(options=Options(False, 3)))
    (tmp_path / "odd name.bin").write_bytes(data)
    (tmp_path / "README").write_text("not a case")
    for path in (tmp_path / "odd name.bin", tmp_path):
        assert feeds(path) == [[6, 9], [3, 2]]
        assert read_cases(path)[0].case.options == Options(False, 3)
    (tmp_path / "newer").write_bytes(data.replace(b'"format":1', b'"format":9'))
    with pytest.raises(NewerFormat, match="newer"):
        read_cases(tmp_path / "newer")


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not an ONNX model"),
        (b"some notes", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (gzip.compress(TEXT.encode()), "unpack it first"),
        (b"\x14\0\0\0ORTM\0\0", "onnxruntime's own format"),
        (TEXT.replace("Div(a, b)", "Div(a, b").encode(), "line: 4"),
        (b"g () => (" + b"seq(" * 50_000, "nests deeper"),
        (TEXT.replace("[N, 3] a", "[99999, 99999] a").encode(), "past the limit"),
        (TEXT.replace("[N, 3] a", f"[{'N,' * 29}N] a").encode(), "past the limit"),
        (TEXT.replace("float[3] b", "sparse_tensor(float[3]) b").encode(), "not declared as a tensor"),
    ],
    ids=range(11),
)
def test_a_bad_model_is_named_with_the_cause(tmp_path, content, says):
    (tmp_path / "bad.onnx").write_bytes(content)
    refused(says, tmp_path / "bad.onnx")


def test_a_model_cut_anywhere_is_refused(model):
    data = model.read_bytes()
    for size in range(len(data)):
        model.write_bytes(data[:size])
        refused("empty|cut short", model)


def test_damaged_files_are_read_or_refused_and_raise_nothing_else(tmp_path):
    random = np.random.default_rng(0)
    np.savez_compressed(tmp_path / "z.npz", np.int32([6, 9]), np.int32([3, 2]))
    np.save(tmp_path / "b.npy", np.int32([3, 2]))
    write_folder(division(), tmp_path)
    model, tensor = tmp_path / "model.onnx", tmp_path / "test_data_set_0/input_0.pb"
    (crash := tmp_path / "crash").write_bytes(codec.encode(read_cases(REGRESSIONS / "lstm-reverse")[0].case))
    outcomes = set()
    for path, arguments in [
        (model, [tmp_path]),
        (tensor, [tmp_path]),
        (crash, [crash]),
        (tmp_path / "z.npz", [model, tmp_path / "z.npz"]),
        (tmp_path / "b.npy", [model, tensor, tmp_path / "b.npy"]),
    ]:
        clean = path.read_bytes()
        for _ in range(150):
            data = bytearray(clean)
            data[random.integers(len(data))] = random.integers(256)
            path.write_bytes(data)
            try:
                outcomes.add(len(read_cases(*arguments)))
            except BadInput:
                outcomes.add("refused")
        path.write_bytes(clean)
    assert outcomes == {1, "refused"}


def test_missing_huge_and_empty_paths(tmp_path):
    refused("no such file", tmp_path / "absent.onnx")
    refused("holds no model", tmp_path)
    with (tmp_path / "huge.onnx").open("wb") as handle:
        handle.truncate((1 << 32) + 1)
    refused("past the limit of 4 GiB", tmp_path / "huge.onnx")
    with (tmp_path / "zeros.onnx").open("wb") as handle:
        handle.truncate(1 << 32)
    refused("not an ONNX model", tmp_path / "zeros.onnx")


@pytest.mark.parametrize(
    ("arrays", "says"),
    [
        ({"a": A.T, "b": B}, r"'a' has shape \[3, 2\], but the model declares \['N', 3\]"),
        ({"a": A, "b": B.astype("f2")}, "'b' is float16, but the model declares float32"),
        ({"a": A, "b": np.array([{}], object)}, "pickled"),
        ({"a": A}, "nothing for input 'b'"),
        ({"a": A, "b": B, "arr_0": B}, "too many"),
        ({"a": A, "b": B, "B": B}, "2 tensors are named for input 'b'"),
        ({"a": A, "bb": B}, "'bb' is not an input"),
    ],
)
def test_bad_inputs(model, tmp_path, arrays, says):
    np.savez(tmp_path / "x.npz", **arrays)
    refused(says, model, tmp_path / "x.npz", naming=tmp_path)


def test_an_array_that_only_claims_to_be_vast_allocates_nothing(model, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
    )
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    refused("past the limit", model, tmp_path / "x.npz")


def test_external_data_is_taken_from_the_models_folder_only(tmp_path):
    folder = tmp_path / "inner"
    folder.mkdir()
    for place in (tmp_path, folder):
        (place / "w.bin").write_bytes(B.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")

    def pointing(location, **more):
        proto = onnx.parser.parse_model(TEXT)
        tensor = TensorProto(
            name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL
        )
        for key, value in {"location": location, **more}.items():
            tensor.external_data.add(key=key, value=str(value))
        proto.graph.initializer[0].CopyFrom(tensor)
        (folder / "m.onnx").write_bytes(proto.SerializeToString())
        return folder / "m.onnx"

    inlined = onnx.load_from_string(read_cases(pointing("w.bin"))[0].case.graph.serialised)
    assert numpy_helper.to_array(inlined.graph.initializer[0]).tolist() == B.tolist()
    for location in ("../w.bin", tmp_path / "w.bin", "link.bin"):
        refused("outside the model's folder", pointing(location))
    refused("missing", pointing("gone.bin"))
    refused("cut short", pointing("w.bin", offset=4, length=12))


def test_finding_sources_reads_none_of_them(tmp_path):
    (tmp_path / "bad.onnx").write_bytes(b"")
    write_folder(division(), tmp_path / "deep" / "good")
    assert [source.path.name for source in find_sources([tmp_path])] == ["bad.onnx", "good"]


def test_a_tflite_file_takes_inputs_like_any_model(tmp_path):
    pytest.importorskip("ai_edge_litert")
    (tmp_path / "m.tflite").write_bytes(adapter_for("litert").lower(division(dtype="float32").graph))
    assert read_cases(tmp_path / "m.tflite")[0].made_up
    np.savez(tmp_path / "m.npz", np.float32([1, 2]), np.float32([3, 4]))
    assert feeds(tmp_path / "m.tflite") == [[1, 2], [3, 4]]


def test_a_tflite_file_takes_the_data_sets_and_options_of_its_folder(tmp_path):
    pytest.importorskip("ai_edge_litert")
    case = division(options=Options(False, 2))
    folder = add(Store(tmp_path), finding(), case).path
    (folder / "model.tflite").write_bytes(adapter_for("litert").lower(case.graph))
    assert feeds(folder / "model.tflite") == [[6, 9], [3, 2]]
    (folder / "model.onnx").unlink()
    assert (feeds(folder), read_cases(folder)[0].case.options) == ([[6, 9], [3, 2]], case.options)
