"""Models as people really have them: large, in a download cache, without inputs, or named in capitals."""

import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from onnxfuzz.case import codec, containers, weights
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.reading import read_cases
from onnxfuzz.errors import BadInput
from onnxfuzz.triage.ingest import each_case

TABLE = np.arange(1 << 21, dtype=np.float32).reshape(-1, 8)
LOOKUP = "(int64[batch, sequence] ids) => (float[?, ?, 8] y) { t = Gather(w, ids) y = Mul(t, k) }"
NEG = "(float[2] x) => (float[2] y) { y = Neg(x) }"


def model(text, **constants):
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3]> g {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    return proto


def lookup():
    return model(LOOKUP, k=np.float32([2]), w=TABLE)


def made_up(tmp_path, text, **constants):
    onnx.save(model(text, **constants), tmp_path / "m.onnx")
    return read_cases(tmp_path / "m.onnx")[0].case.feeds


def with_vast_weights(folder, rows):
    with (folder / "w.bin").open("wb") as handle:
        handle.truncate(rows * 32)
    proto = model(LOOKUP, k=np.float32([2]))
    tensor = proto.graph.initializer.add(
        name="w", data_type=TensorProto.FLOAT, dims=[rows, 8], data_location=1
    )
    tensor.external_data.add(key="location", value="w.bin")
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("external", [False, True])
def test_large_weights_are_mapped_and_stay_so_in_an_edited_graph(tmp_path, external):
    onnx.save(lookup(), tmp_path / "m.onnx", save_as_external_data=external, location="w.bin")
    tracemalloc.start()
    graph = read_cases(tmp_path / "m.onnx")[0].case.graph
    edited = replace(graph, nodes=graph.nodes[:1], serialised=None)
    sizes = [len(codec.mapped_model_bytes(each)) for each in (graph, edited)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert max(sizes) < 1000
    assert peak < TABLE.nbytes / 4
    assert np.array_equal(graph.constants["w"], TABLE)
    assert weights.mapped_from(graph.constants["w"][5:]).read() == TABLE[5:].tobytes()
    assert weights.mapped_from(graph.constants["w"].T) is None
    assert codec.model_bytes(graph) == lookup().SerializeToString()
    assert onnx.load_from_string(codec.model_bytes(edited)).graph.initializer == lookup().graph.initializer


def test_a_large_model_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "m.onnx").write_bytes(lookup().SerializeToString()[:-1000])
    with pytest.raises(BadInput, match="cut short"):
        read_cases(tmp_path / "m.onnx")


def test_a_model_may_take_4_gib_and_no_more(tmp_path):
    graph = read_cases(with_vast_weights(tmp_path, 120_000_000))[0].case.graph
    assert graph.constants["w"].nbytes == 3_840_000_000
    with pytest.raises(BadInput, match=r"one protobuf message .* limit of 2 GiB"):
        codec.model_bytes(graph)
    with pytest.raises(BadInput, match=r"with its external data .* limit of 4 GiB"):
        read_cases(with_vast_weights(tmp_path, 1 << 27))


def test_a_model_from_an_archive_outlives_its_unpacked_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("m.onnx", lookup().SerializeToString())
    (loaded,) = each_case([tmp_path / "a.zip"], pytest.fail)
    assert codec.mapped_model_bytes(loaded.case.graph) == lookup().SerializeToString()


def test_links_into_a_download_cache_are_followed_and_no_others(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(lookup(), snapshot / "model.onnx", save_as_external_data=True, location="data")
    for name in ("model.onnx", "data"):
        (snapshot / name).rename(blobs / f"hash-of-{name}")
        (snapshot / name).symlink_to(f"../../blobs/hash-of-{name}")
    assert np.array_equal(read_cases(snapshot / "model.onnx")[0].case.graph.constants["w"], TABLE)
    (blobs / "hash-of-data").rename(tmp_path / "private")
    (blobs / "hash-of-data").symlink_to(tmp_path / "private")
    with pytest.raises(BadInput, match="outside the model's folder"):
        read_cases(snapshot / "model.onnx")


@pytest.mark.parametrize("inputs", ["MODEL.NPZ", "INPUTS.Npz", "x.NPY", "TEST_DATA_SET_0/INPUT_0.PB"])
def test_inputs_are_found_whatever_the_case_of_their_names(tmp_path, inputs):
    (tmp_path / "MODEL.ONNX").write_bytes(model(NEG).SerializeToString())
    path, x = tmp_path / inputs, np.float32([7, 8])
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        if path.suffix == ".PB":
            file.write(numpy_helper.from_array(x).SerializeToString())
        else:
            (np.save if path.suffix == ".NPY" else np.savez)(file, x)
    for given in (tmp_path / "MODEL.ONNX", tmp_path):
        assert [loaded.case.feeds[0].tolist() for loaded in read_cases(given)] == [[7, 8]]


def test_a_bad_set_of_inputs_is_named_and_the_others_are_still_read(tmp_path):
    onnx.save(model(NEG), tmp_path / "m.onnx")
    np.savez(tmp_path / "bad.npz", x=np.float32([1, 2, 3]))
    np.savez(tmp_path / "good.npz", x=np.float32([1, 2]))
    problems = []
    (loaded,) = each_case([tmp_path / name for name in ("m.onnx", "bad.npz", "good.npz")], problems.append)
    assert loaded.label.endswith("good.npz")
    write_folder(loaded.case, tmp_path / "test")
    (tmp_path / "test/test_data_set_0").rename(tmp_path / "test/test_data_set_1")
    (tmp_path / "test/test_data_set_0").mkdir()
    (loaded,) = each_case([tmp_path / "test"], problems.append)
    assert loaded.label.endswith("test_data_set_1")
    assert "bad.npz" in str(problems[0])
    assert "test_data_set_0" in str(problems[1])


def test_token_ids_range_over_their_table_and_masks_hide_nothing(tmp_path):
    text = """(int64[batch, sequence] ids, int64[batch, sequence] attention_mask) => (float[?, ?, 8] y) {
        same = Identity(ids)
        y = Gather(w, same)
    }"""
    ids, mask = made_up(tmp_path, text, w=TABLE[:100])
    assert ids.shape == mask.shape == (2, 16)
    assert 0 <= ids.min() < 50 < ids.max() < 100
    assert mask.all()


@pytest.mark.parametrize("total", ["total_sequence_length", "past_sequence_length + 1"])
def test_a_decoders_lengths_add_up(tmp_path, total):
    text = f'(float[b, sequence_length] new, float[b, past_sequence_length] old, float[b, "{total}"] both)'
    new, old, both = made_up(tmp_path, text + " => (float[?, ?] y) { y = Neg(both) }")
    assert new.shape[1] + old.shape[1] == both.shape[1]


def test_an_images_channels_are_those_of_its_first_convolution(tmp_path):
    text = "(float[n, c, h, w] x) => (float[?, ?, ?, ?] y) { y = Conv(x, k) }"
    assert made_up(tmp_path, text, k=np.ones((4, 3, 3, 3), np.float32))[0].shape == (2, 3, 64, 64)


def test_containers_are_made_up_with_the_keys_that_the_model_knows(tmp_path):
    text = """(map(string, float) m, seq(int32[3]) s, optional(float[1]) o) => (float[1, 2] y) {
        y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["age", "size"]> (m)
    }"""
    mapping, sequence, optional = map(containers.to_python, made_up(tmp_path, text))
    assert list(mapping) == ["age", "size"]
    assert [(part.dtype, part.shape) for part in sequence] == [(np.int32, (3,))] * 2
    assert optional.shape == (1,)
