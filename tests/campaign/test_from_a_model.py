"""A campaign around a model runs only that model's nodes, at other sizes and values."""

import numpy as np
import onnx

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.around import around_models
from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.fuzzer import Fuzzer
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case import codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate import mutate

MODEL = """<ir_version: 8, opset_import: ["" : 14]> g (float[2, 3, 5] x) => (float[?, ?, ?] y) {
    t = Transpose<perm=[0, 2, 1]>(x)
    m = MatMul(x, t)
    a = LeakyRelu<alpha=0.25>(m)
    b = LeakyRelu<alpha=0.5>(a)
    y = Softmax<axis=1>(b)
}"""
CALLS = [
    ("Transpose", {"perm": (0, 2, 1)}),
    ("MatMul", {}),
    ("LeakyRelu", {"alpha": 0.25}),
    ("LeakyRelu", {"alpha": 0.5}),
    ("Softmax", {"axis": 1}),
]


def test_every_case_has_the_models_operators_attributes_dtypes_and_opset(tmp_path, monkeypatch, quiet_numpy):
    onnx.save(onnx.parser.parse_model(MODEL), path := tmp_path / "m.onnx")
    folders = {"corpus": tmp_path / "corpus", "reports": tmp_path / "reports"}
    settings = around_models(Settings(models=(str(path),), seconds=None, triage=False, **folders))
    ran, run = [], Executor.run
    monkeypatch.setattr(Executor, "run", lambda self, feeds: ran.append(feeds.case) or run(self, feeds))
    with Engine("onnxruntime") as engine:
        others = source_for("graph", engine.support, 0, settings.ops)
        for _ in range(20):  # What an earlier campaign left in the corpus is passed over.
            corpus.put(settings.corpus / "seeds" / "graph", codec.encode(mutate.fresh(others).case))
        source = source_for("graph", engine.support, 1, settings.ops, settings.dtypes, settings.regions)
        fuzzer = Fuzzer("graph", source, engine, settings)
        while fuzzer.tally.models < 200:
            fuzzer.step(200)
        assert source_for("lstm", engine.support, 1, (), (), settings.regions) is None
    assert not fuzzer.tally.faults and len(ran) >= 200
    calls = [(node.op, dict(node.attrs)) for case in ran for node in case.graph.all_nodes()]
    assert all(call in CALLS for call in calls) and all(call in calls for call in CALLS)
    assert {case.graph.opset for case in ran} == {14}
    tensors = [x for case in ran for x in case.tensors().values()]
    assert {x.dtype for x in tensors} == {np.dtype(np.float32)}
    assert len({x.shape for x in tensors}) > 30 and len({x.tobytes() for x in tensors}) > 100
