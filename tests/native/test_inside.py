"""Names, operands and levels of CPU, in the sample library and in onnxruntime's."""

import subprocess
import sys

import numpy as np
import pytest

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.case.model import Options
from onnxfuzz.engines.census import optimisers_fired
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.native import cpuid
from support import sample_engine
from support.examples import div, example
from support.sample_engine import MIN, case

needs_avx2 = pytest.mark.skipif("avx2" not in cpuid.levels(), reason="there is nothing to hide")


@pytest.fixture(scope="module")
def sample():
    with sample_engine.start(coverage=True) as started:
        yield started


@pytest.fixture(scope="module")
def ort():
    with Engine("onnxruntime", coverage=True) as started:
        yield started


def pairs(batch):
    return [(seen.left, seen.right) for seen in batch.operands]


def test_the_first_operands_of_a_division_are_seen_and_its_results_unchanged(sample):
    for _ in range(2):  # With the breakpoint of its block still there, and without.
        batch = sample.watch(case("Div", [-6, 8, 9, 10, 11, 12], [2, -4, 3, 5, 1, 1]))
        assert pairs(batch) == [(-6, 2), (8, -4), (9, 3), (10, 5)]
        assert batch.outcome(0).outputs[0].tolist() == [-3, -2, 3, 2, 11, 12]
    assert {seen[1:4] for seen in batch.operands} == {(True, True, 32)}
    assert batch.operands[0].site in sample.coverage.divisions()
    assert sample.watch(case("Table", [0], [0])).operands == []


@pytest.mark.parametrize(("form", "bits"), [(0, 32), (1, 32), (2, 32), (3, 64), (4, 16)])
def test_each_form_of_divisor_is_read_even_as_it_traps(sample, form, bits):
    batch = sample.watch(case("DivForm", [form], [-1]))
    assert pairs(batch) == [(-(2 ** (bits - 1)), -1)]
    crash = batch.outcome(0).crash
    assert crash.division == "overflow"
    assert sample.coverage.block_at(crash.module, crash.offset) == batch.operands[0].site


def test_threads_may_race_to_a_watched_division(sample):
    batch = sample.watch(case("Threads", [0] * 16, [0] * 16))
    assert set(pairs(batch)) == {(1000, 10)}
    assert len(set(batch.outcome(0).outputs[0].tolist())) == 1


def test_a_comparison_is_watched_until_both_its_ways_are_taken(sample):
    blocks = sample_engine.batch(sample, "Needle", [[5]], [[0]]).blocks
    assert (77, 1237) in pairs(sample.watch(case("Needle", [77], [0]), blocks))
    assert len(sample.watch(case("Needle", [1237], [0]), blocks).blocks)
    assert (77, 1237) not in pairs(sample.watch(case("Needle", [77], [0]), blocks))


def test_compiled_kernels_give_their_operands_only_when_asked():
    with Engine("native", coverage=True) as engine:
        engine.run(div([5], [1237], np.int32).case)
        seen = engine.watch(div([MIN + 5], [4321], np.int32).case).operands
    assert [s.right for s in seen if s.division and abs(s.right) > 1000] == [4321]
    assert any((s.left, s.right) == (4321, 0) for s in seen if not s.division)


def test_kernels_and_optimisers_are_named(ort):
    assert not ort.coverage.kernels()["Softmax"]
    nodes = [("Relu", ("x",), ("r",)), ("Clip", ("r", "low"), ("c",)), ("Neg", ("low",), ("n",))]
    nodes += [("Add", ("c", "n"), ("s",)), ("Softmax", ("s",), ("y",))]
    made = example(nodes, {"x": np.float32([1, -2]), "low": np.float32(-1)}, constants=["low"]).case
    batch = ort.watch(made)
    kernels, fired = ort.coverage.kernels(), optimisers_fired(ort, [made])
    assert kernels["Softmax"] and not kernels["contrib::Attention"] and "OpKernel" not in kernels
    assert {"FuseReluClip", "ConstantFolding"} <= {name for name in fired if fired[name]}
    assert not fired["Pad_Fusion"] and not fired["AttentionFusion"]
    owners = ort.coverage.owners(batch.blocks)
    assert {"Softmax", "FuseReluClip", ""} <= set(owners) and "Conv" not in owners
    assert ort.coverage.describe(batch.blocks[owners.index("Softmax")]).startswith("Softmax, in onnxruntime")


def test_a_crash_names_its_kernel(ort):
    if ort.version != "1.32.0":
        pytest.skip("the bug was seen in 1.32.0")
    crash = ort.run(div([MIN], [-1], np.int32).case).crash
    assert crash.site == "Div" and 0 < crash.function <= crash.offset
    assert any(frame.endswith(" in Div") for frame in crash.backtrace)


def product(cpu):
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    return example([("MatMul", ("a", "b"), ("y",))], {"a": a, "b": b}, cpu=cpu).case


@needs_avx2
def test_an_older_level_runs_other_kernels_and_so_does_its_reproducer(ort, tmp_path):
    own = ort.run(product("")).outputs[0]
    ort.run(div([1], [1], np.float32, cpu="sse").case)
    batch = ort.watch(product("sse"))
    old = batch.outcome(0).outputs[0]
    assert len(batch.blocks) and not np.array_equal(old, own)  # It has no fused multiply-add.
    np.testing.assert_allclose(old, own, atol=1e-4)
    np.testing.assert_array_equal(ort.run(product("")).outputs[0], own)

    made = product("sse")
    np.savez(tmp_path / "values.npz", a=made.feeds[0], b=made.feeds[1], y=old)
    imports, lines = ort.adapter.reproducer(made)
    script = ["import sys; sys.modules['onnxfuzz'] = None", "import numpy as np", imports]
    script += [
        f"model = {model_bytes(made.graph)!r}",
        "feeds = dict(np.load('values.npz'))",
        "y = feeds.pop('y')",
    ]
    script += [lines, "assert np.array_equal(outputs[0], y)"]
    subprocess.run([sys.executable, "-c", "\n".join(script)], cwd=tmp_path, check=True)


def test_a_level_that_cannot_be_had_is_said_so(ort, sample, monkeypatch):
    monkeypatch.setattr(cpuid, "levels", lambda: ("avx", "sse"))
    assert ort.run(product("avx512")).unsupported
    with pytest.raises(BadInput, match="no avx512"):
        ort.require_cpu("avx512")
    with pytest.raises(BadInput, match="sample_backend"):
        sample.require_cpu("sse")
    assert sample.run(case("Div", [8], [2])._replace(options=Options(cpu="sse"))).outputs[0].tolist() == [4]
