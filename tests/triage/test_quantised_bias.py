"""A fused Conv that overflows on its bias stays that bug while it is minimised and looked up."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnxfuzz.case.reading import read_cases
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.privacy.door import Door
from onnxfuzz.report.publish import publish
from onnxfuzz.triage import catalogue, probe
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.store import Store

MODEL = """<ir_version: 8, opset_import: ["" : 17]> g (uint8[1, 2, 3, 3] x) => (uint8[1, 3, 3, 3] y) {
    a = DequantizeLinear(x, xs)
    k = DequantizeLinear<axis=0>(w, ws)
    c = DequantizeLinear<axis=0>(b, bs)
    z = Conv(a, k, c)
    y = QuantizeLinear(z, ys)
}"""


@pytest.fixture
def loaded(tmp_path):
    """As quantize_static writes it where the weights of the second channel are nearly zero."""
    model, scales = onnx.parser.parse_model(MODEL), np.float32([3e-4, 3.5e-9, 7e-4])
    constants = {"xs": np.float32(0.109), "ys": np.float32(0.017), "ws": scales}
    constants |= {"bs": scales * constants["xs"], "b": np.int32([14470, -2147480000, -900])}
    constants["w"] = np.int8([[5, -8], [-127, -90], [40, 3]]).reshape(3, 2, 1, 1)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), n) for n, x in constants.items())
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "m.npz", x=np.arange(100, 118, dtype=np.uint8).reshape(1, 2, 3, 3))
    return read_cases(tmp_path / "m.onnx")[0]


@pytest.fixture
def engine(loaded):
    with Engine("onnxruntime") as started:
        if probe.failure_of(started, loaded.case) is None:
            pytest.skip("onnxruntime 1.17.3 to 1.32.0 overflow here, and this release does not")
        yield started


def record(name):
    return next(one for one in catalogue.records() if one.name == name)


def test_it_comes_down_to_the_overflow_alone(loaded, engine, tmp_path, quiet_numpy):
    pipeline = Pipeline(engine, Store(tmp_path / "reports"), publish)
    (evidence,) = Door(pipeline, loaded, lambda: False).evidence()
    assert evidence.finding.id == record("quantised-conv-overflows-int32").finding.id
    (bias,) = (x for x in evidence.case.tensors().values() if x.dtype == np.int32)
    assert np.abs(bias.astype(np.int64)).max() > 2e9


def test_the_add_of_a_cause_stands_only_for_elementwise_operators():
    match = Match(record("quantised-add-gives-0").finding.cause)
    assert match._stands_for("Add", "Mul") and not match._stands_for("Add", "Conv")


def test_the_same_wrong_outputs_are_judged_once(loaded, engine, monkeypatch, quiet_numpy):
    judged, assess = [], probe.assess
    monkeypatch.setattr(probe, "assess", lambda *arguments: judged.append(1) or assess(*arguments))
    asking, example = probe.Probe(engine, loaded.case), Example(loaded.case, evaluate(loaded.case))
    assert asking.confirm(example).steady and len(judged) == 1
    assert not asking.verdict(example, disabled=("QDQSelectorActionTransformer",)).is_finding
