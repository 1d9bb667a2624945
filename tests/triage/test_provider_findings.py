"""A provider's finding says whether the CPU provider has the bug too."""

import json
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Node, Options, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.webgpu import ENGINE
from onnxfuzz.oracle.judge import examine
from onnxfuzz.triage import catalogue
from onnxfuzz.triage.index import Known, belongs
from onnxfuzz.triage.probe import failure_of
from support.examples import example
from support.findings import cli
from support.paths import ROOT

pytest.importorskip("onnxruntime_ep_webgpu")
HAVE_THE_BUGS = (("1.32.0", "0.5.0"),)
live = pytest.mark.skipif(
    (version("onnxruntime"), version("onnxruntime-ep-webgpu")) not in HAVE_THE_BUGS,
    reason=f"these bugs are known to be in {HAVE_THE_BUGS}",
)


def triaged(case, folder):
    (folder / "case.onnx").write_bytes(codec.encode(case))
    (found,) = json.loads(cli("triage", folder / "case.onnx", "--engine", ENGINE, "--json").stdout)
    return found


@live
def test_a_published_bug_of_the_cpu_provider_is_recognised(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (record,) = (
        one for one in catalogue.records("onnxruntime") if one.name == "pool-pad-check-ignores-dilation"
    )
    assert triaged(record.case(ROOT / "reports"), tmp_path)["published"]["name"] == record.name


@live
def test_a_new_finding_is_tried_on_the_cpu_provider(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "FOLDER", tmp_path / "nothing published")
    nodes = [("ReduceL1", ("x",), ("y",), {"noop_with_empty_axes": 1})]
    found = triaged(example(nodes, {"x": np.float32([-1])}, opset=18).case, tmp_path)
    report = (tmp_path / "reports" / "findings" / found["id"] / "report.md").read_text()
    assert "onnxruntime 1.32.0 is right" in report


def test_a_model_that_is_folded_before_it_reaches_the_provider_is_no_finding():
    case = example([("Neg", ("x",), ("y",))], {"x": np.float32([1])}).case
    graph = replace(case.graph, inputs=(), constants={"x": case.feeds[0]}, serialised=None)
    nodes = (*graph.nodes, graph.nodes[0]._replace(inputs=("y",), outputs=("z",)))
    graph = replace(graph, nodes=nodes, outputs=(graph.outputs[0]._replace(name="z"),))
    with Engine(ENGINE) as engine:
        assert examine(engine, Case(graph, (), Options(optimise=True))).kind == "unsupported"


@live
def test_a_kernel_that_fails_in_its_own_way_is_not_taken_for_the_cpu_providers_bug(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (record,) = (one for one in catalogue.records("onnxruntime") if one.name == "recurrent-empty-batch")
    published = triaged(record.case(ROOT / "reports"), tmp_path)["published"]
    assert not published or published["name"] != record.name


@live
def test_a_bug_of_a_node_that_fell_back_is_the_cpu_providers():
    (record,) = (one for one in catalogue.records(ENGINE) if one.name == "gather-strings-first-only")
    case = record.case(ROOT / "reports")
    graph, x = case.graph, np.float32([1])
    graph = replace(
        graph,
        nodes=(*graph.nodes, Node("Abs", ("own",), ("size",), {})),
        inputs=(*graph.inputs, Port("own", x.dtype, x.shape)),
        outputs=(*graph.outputs, Port("size", x.dtype, x.shape)),
        serialised=None,
    )
    with Engine(ENGINE) as engine:
        failure = failure_of(engine, Case(graph, (*case.feeds, x), case.options))
        assert belongs(failure, Known(record.finding, record.finding.cause))
