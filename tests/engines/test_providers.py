"""Providers other than the CPU's. The cases really run on WebGPU, with a GPU or a software driver."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.offered import taken_dtypes
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case.codec import model_bytes
from onnxfuzz.engines import registry, vulkan, webgpu
from onnxfuzz.engines.adapter import EngineBroken, NotInstalled
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.placement import placement_of
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.survey import survey
from onnxfuzz.report.publish import publish
from onnxfuzz.report.terminal import title_text
from onnxfuzz.triage import catalogue
from onnxfuzz.triage.cpu_provider import on_the_cpu_provider
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.store import Store
from support.examples import div, example

HAS_THE_BUGS = ("1.32.0",)
X = np.array([0.5, -2, 3], np.float32)


@pytest.fixture(scope="module")
def engine():
    pytest.importorskip("onnxruntime_ep_webgpu")
    pytest.importorskip("onnxruntime", webgpu.WebGpu.oldest)
    with Engine(webgpu.ENGINE, coverage=True) as engine:
        yield engine


def mixed():
    """WebGPU has no integer Mod."""
    nodes = [("Add", ("x", "x"), ("twice",)), ("Mod", ("twice", "x"), ("y",))]
    return example(nodes, {"x": np.array([3, 5], np.int32)}).case


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_a_division_runs_on_the_provider_and_is_judged(engine, dtype):
    verdict = examine(engine, div([6, 9], [2, 3], dtype).case)
    assert (verdict.kind, verdict.judged, verdict.outcome.outputs[0].tolist()) == ("ok", 1, [3, 3])


def test_coverage_comes_from_the_plugin_and_a_worker_can_be_replaced(engine):
    engine.self_test()
    batch = engine.run_batch(
        example([("Cosh", ("x",), ("y",))], {"x": X}).case.graph, small_case().options, 1, [X[None]]
    )
    assert np.allclose(batch.stacked[0][0], np.cosh(X), rtol=1e-4)
    assert [path.name for path in engine.supervisor.ready().libraries] == [
        "libonnxruntime_providers_webgpu.so"
    ]
    assert engine.coverage_note or batch.news[0] > 0


def test_the_parent_of_the_workers_has_not_started_the_provider(engine):
    engine.run(small_case())
    worker = engine.supervisor.process.worker
    parent = Path(f"/proc/{worker}/stat").read_text().rpartition(")")[2].split()[1]
    threads = [len(list(Path(f"/proc/{pid}/task").iterdir())) for pid in (parent, worker)]
    assert threads[0] == 1 < threads[1]


def test_a_model_that_falls_back_whole_is_unsupported(engine):
    verdict = examine(engine, div([6], [2], "float64").case)
    assert verdict.kind == "unsupported" and "fell back to the CPU" in verdict.detail


def test_a_node_that_falls_back_is_not_judged(engine):
    found = survey(engine, mixed())
    assert (found.verdict.kind, found.verdict.judged, found.judged) == ("unchecked", 0.5, {0: 1, 1: 0})
    assert "node 1 (Mod): left to the CPU provider" in found.verdict.detail


def test_a_campaign_credits_only_the_nodes_that_the_provider_ran(engine):
    executor = Executor(engine, Tally())
    executor.execute(mixed())
    assert executor.tally.verdicts["unchecked"] == executor.tally.cases == 1
    assert (executor.trials["Add|int32"].cases, executor.trials["Mod|int32"].cases) == (1, 0)
    assert +executor.lacked == {("Mod", "int32"): 1}


def test_the_generator_is_told_what_the_provider_takes(engine):
    dtypes = taken_dtypes(engine, "Div")
    assert {"float32", "int32"} <= set(dtypes) and "float64" not in dtypes
    assert taken_dtypes(engine, "StringConcat") == []


def test_an_unknown_node_on_the_cpu_casts_doubt_on_each_that_vanished():
    graph = mixed().graph
    assert placement_of(graph, ["onnxfuzz node 0"], ["fused"]) == (set(), {1})
    assert placement_of(graph, ["fused"], []) == (set(), set())


def test_a_script_runs_its_case_on_the_provider(engine, tmp_path):
    case = small_case()
    imports, lines = engine.adapter.reproducer(case)
    feeds = "{'a': np.float32([6, 1]), 'b': np.float32([2, 4])}"
    script = f"import numpy as np\n{imports}\nmodel = {model_bytes(case.graph)!r}\nfeeds = {feeds}\n{lines}\n"
    script += "print(session.get_providers()[0], outputs[0].tolist())"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "WebGpuExecutionProvider [3.0, 0.25]\n", done.stderr


def test_a_provider_that_does_not_start_is_refused(engine, monkeypatch, tmp_path):
    variables = engine.adapter.environment() | {"VK_DRIVER_FILES": str(tmp_path / "none.json")}
    monkeypatch.setattr(webgpu.WebGpu, "environment", lambda self: variables)
    with Engine(webgpu.ENGINE) as broken, pytest.raises(HarnessError, match="Provider did not start"):
        broken.run(small_case())


def test_another_plugin_is_named_by_its_module(engine, monkeypatch, tmp_path):
    loader = (
        str(Path(engine.adapter.prepared, "lib", vulkan.LOADER)) if engine.adapter.prepared else vulkan.LOADER
    )
    source = f"import ctypes\nctypes.CDLL({loader!r})\nfrom onnxruntime_ep_webgpu import *\n"
    (tmp_path / "onnxruntime_ep_mine.py").write_text(source)
    for name, value in (engine.adapter.environment() | {"PYTHONPATH": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    with Engine("onnxruntime:onnxruntime_ep_mine") as mine:
        assert examine(mine, small_case()).kind == "ok"


def test_a_provider_of_the_build_that_takes_no_node_tests_nothing():
    pytest.importorskip("onnxruntime", "1.24")
    with Engine("onnxruntime:Azure") as azure:
        assert examine(azure, small_case()).kind == "unsupported"


def test_cuda_gets_no_tf32_and_may_not_become_the_cpu_provider():
    adapter, given = registry.adapter_for("onnxruntime:CUDA"), []
    session = SimpleNamespace(
        initialize_session=lambda *arguments: given.extend(arguments),
        get_providers=lambda: ["CPUExecutionProvider"],
    )
    with pytest.raises(EngineBroken, match="CUDAExecutionProvider did not start"):
        adapter._initialise(session, set())
    assert given[1][0] == {"use_tf32": "0"}
    assert "'use_tf32': '0'" in adapter.reproducer(small_case())[1]


def test_a_release_that_hides_its_fallbacks_is_refused(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import onnxruntime\nonnxruntime.__version__ = '1.30.0'\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (
        Engine("onnxruntime:onnxruntime_ep_any") as old,
        pytest.raises(HarnessError, match=r"1\.31 or later"),
    ):
        old.run(small_case())


def test_a_name_that_is_code_is_refused():
    with pytest.raises(BadInput, match="not the name of a provider"):
        registry.adapter_for("onnxruntime:onnxruntime_x; print(1)")


def test_a_gpu_is_used_as_it_is_and_an_old_software_driver_is_not(monkeypatch, tmp_path):
    assert not vulkan.Device("llvmpipe (LLVM 15)", 4, 22 << 22).is_usable
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    adapter = registry.adapter_for(webgpu.ENGINE)
    monkeypatch.setattr(vulkan, "system_device", lambda: vulkan.Device("A GPU", 2, 0))
    assert (adapter.prepare(), adapter.device()) == ("", "A GPU")
    assert "VK_DRIVER_FILES" not in adapter.environment()
    monkeypatch.setattr(vulkan, "system_device", lambda: None)
    with pytest.raises(NotInstalled, match=r"mesa-lavapipe.*micromamba"):
        adapter.prepare()


def test_the_systems_devices_are_listed(engine, monkeypatch):
    if folder := engine.adapter.prepared:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(folder, "lib")))
        monkeypatch.setenv("VK_DRIVER_FILES", str(vulkan.manifest_in(Path(folder))))
    device = vulkan.system_device()
    assert device.is_gpu or device.name.startswith("llvmpipe")


def triaged(engine, folder, made):
    """The one finding that triage stores for a failing example."""
    pipeline = Pipeline(engine, Store(folder), publish)
    (evidence,) = pipeline.causes(pipeline.probe(made.case, None, lambda: False), made)
    return pipeline.keep(evidence)


def beside_a_neg(node, tensors):
    """A graph with a node that WebGPU takes, so that it runs although `node` is left to the CPU."""
    return example([node, ("Neg", ("x",), ("z",))], tensors | {"x": X}, outputs=["y", "z"])


@pytest.fixture
def buggy(engine):
    if engine.version not in HAS_THE_BUGS:
        pytest.skip(f"these bugs are known to be in onnxruntime {HAS_THE_BUGS}")
    return engine


def smallest_by_minus_one():
    return beside_a_neg(("Div", ("a", "b"), ("y",)), {"a": np.int64([-(2**63)]), "b": np.int64([-1])})


def test_a_cpu_nodes_published_bug_is_recognised_in_a_mixed_graph(buggy, tmp_path):
    stored = triaged(buggy, tmp_path, smallest_by_minus_one())
    assert (stored.record.name, stored.record.published_for) == ("div-min-by-minus-one", "onnxruntime")


def test_a_cpu_nodes_unknown_bug_is_not_blamed_on_the_provider(buggy, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "FOLDER", tmp_path / "no catalogue")
    stored = triaged(buggy, tmp_path, smallest_by_minus_one())
    assert stored.record is None and title_text(stored).endswith("(a bug of the CPU provider)")
    report, script = ((stored.path / name).read_text() for name in ("report.md", "repro.py"))
    assert "### Execution Provider\n\nDefault CPU" in report and "found on another provider" in report
    assert "webgpu" not in script.lower() and stored.finding.repro_fails
    assert stored.finding.engine == buggy.name


def test_another_wrong_result_than_the_cpu_providers_is_the_providers_own(buggy):
    made = example([("Pow", ("a", "b"), ("y",))], {"a": np.int64([3]), "b": np.int64([39])})
    cpu = Experiment(Probe(buggy.cpu_provider, made.case), made)
    assert cpu.verdict.kind == "mismatch" and on_the_cpu_provider(buggy, cpu) is not None
    other = replace(cpu.verdict, outcome=Returned([np.int64([7])]))
    assert on_the_cpu_provider(buggy, Experiment(cpu.bench, made, other)) is None
