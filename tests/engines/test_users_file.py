"""A runtime that opens files is given the user's own, with its external data."""

import numpy as np
import onnx
import pytest

import onnxfuzz
from onnxfuzz.case.folder import read_folder, write_folder
from onnxfuzz.case.reading import read_cases
from onnxfuzz.case.uses import WEIGHTS_EXTERNAL
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine
from support.investigation import investigate

REFUSES_EXTERNAL_SHAPES = ("1.20.1", "1.23.2", "1.32.0")


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as started:
        yield started


def model_of(body, constant, ir_version=8):
    model = onnx.parser.parse_model(
        f'<ir_version: {ir_version}, opset_import: ["": 17]> g (float[4] x) => (float[?,?] y) {{ {body} }}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(constant, "c"))
    return model


def saved(folder, model):
    path = folder / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="numpy.py", size_threshold=0)
    return read_cases(path)[0].case


def addition(**more):
    return model_of("y = Add(x, c)", np.ones((1, 4), np.float32), **more)


def test_an_external_shape_is_an_error_that_triage_keeps(engine, tmp_path):
    model = model_of("y = Reshape(x, c)", np.int64([2, 2]))
    assert onnxfuzz.check(model).verdict == "ok"
    if engine.version not in REFUSES_EXTERNAL_SHAPES:
        pytest.skip("the bug was not seen in this release")
    case = saved(tmp_path, model)
    assert examine(engine, case).kind == "error"
    (evidence,) = investigate(engine, case, seconds=600)
    assert WEIGHTS_EXTERNAL in evidence.case.options.settings
    assert examine(engine, evidence.case).kind == "error"
    write_folder(case, tmp_path / "kept", external=True)
    assert examine(engine, read_folder(tmp_path / "kept")[0].case).kind == "error"
    assert not (tmp_path / "kept" / "numpy.py").exists()


@pytest.mark.parametrize("name", ["onnxruntime", "openvino", "tract"])
def test_the_engine_reads_the_external_data_itself(name, tmp_path, monkeypatch):
    case = saved(tmp_path, addition())
    with Engine(name) as engine:
        engine.self_test()
        monkeypatch.setattr(engine.adapter, "for_worker", None)
        np.testing.assert_array_equal(engine.run(case).outputs[0][0], case.feeds[0] + 1)


def test_a_file_that_has_changed_since_it_was_read_is_not_used(engine, tmp_path):
    case = saved(tmp_path, addition())
    (tmp_path / "numpy.py").write_bytes(bytes(32))
    assert examine(engine, case).kind == "ok"


def test_an_ir_version_that_is_too_new_is_lowered_only_to_compare_releases(engine, tmp_path):
    case = saved(tmp_path, addition(ir_version=99))
    assert examine(engine, case).kind == "unsupported"
    assert examine(engine, engine.loadable(case)).kind == "ok"
