import ctypes
import shutil

import numpy as np
import pytest

from onnxfuzz.errors import HarnessError
from onnxfuzz.native import blocks, handlers
from support import sample_engine
from support.sample_engine import batch, case

PICKED = [11, 70, 95, 1, 40, -11, 100]


@pytest.fixture
def engine():
    with sample_engine.start(coverage=True) as started:
        yield started


def library(engine):
    return next(row for row in engine.coverage.summary() if row.library == "libsample.so")


def test_each_new_path_is_news_once_and_results_are_unchanged(engine):
    assert (engine.coverage_note, engine.coverage.blocks) == ("", 0)
    result = batch(engine, "Pick", [[0], [0], [1], [2], [3], [4], [5], [6], [1]], [[10]] * 9)
    assert result.stacked[0][1:8, 0].tolist() == PICKED
    assert [news > 0 for news in result.news] == [True, False, *[True] * 6, False]
    assert sum(result.news) == engine.coverage.blocks == engine.coverage.reached().sum()
    reach = library(engine)
    assert (reach.functions, reach.divisions, reach.total_divisions) == (2, 1, 8)
    assert 0 < reach.blocks < reach.total_blocks


def test_hits_survive_a_death_and_are_not_news_to_the_next_worker(engine):
    for _ in range(2):  # The second frees a model, which is new too.
        batch(engine, "Pick", [[0]], [[1]])
    before = library(engine).blocks
    result = batch(engine, "Pick", [[0], [6]], [[1], [0]])
    assert result.outcome(1).crash.division == "zero-divisor"
    assert result.news[0] == 0 and result.news[1] == library(engine).blocks - before > 0
    assert list(batch(engine, "Pick", [[0], [6]], [[1], [0]]).news) == [0, 0]


def test_a_later_worker_has_no_breakpoint_where_one_was_hit(engine):
    """With all signals blocked, a breakpoint that was still there would be fatal."""
    engine.run(case("BlockSignals", [1], [0]))
    engine.refresh()
    assert engine.run(case("BlockSignals", [1], [-1])).outputs[0].tolist() == [70]
    assert engine.coverage_note == ""


def test_threads_that_race_to_a_breakpoint_log_it_once(engine):
    result = batch(engine, "Threads", [[0] * 16], [[0] * 16])
    assert result.stacked[0].tolist() == [[sum(PICKED)] * 16]
    assert result.news[0] == engine.coverage.blocks
    assert library(engine).divisions == 1


def test_data_among_instructions_is_left_alone(engine):
    assert engine.run(case("Table", [0, 1], [0, 0])).outputs[0].tolist() == [0x00740074, 0x00750075]


def test_a_runtime_that_blocks_traps_loses_breakpoints_and_not_its_case(engine):
    assert engine.run(case("BlockSignals", [1], [-1])).outputs[0].tolist() == [70]
    assert "SIGTRAP" in engine.coverage_note


def test_lines_of_python_count_too(engine):
    assert [batch(engine, "Echo", [[0]], [[0]]).news[0] > 0 for _ in range(3)] == [True, True, False]
    assert batch(engine, "Runs", [[0]], [[0]]).news[0] == 1
    assert library(engine).blocks == 0


def test_without_a_compiler_it_says_so_and_goes_on(monkeypatch, tmp_path):
    sample_engine.folder()
    monkeypatch.setattr(handlers, "_SOURCE", tmp_path / "traps.c")
    (tmp_path / "traps.c").touch()
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path))
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    with sample_engine.start(coverage=True) as engine:
        assert "C compiler" in engine.coverage_note
        engine.self_test()
        assert engine.run(case("Div", [8], [2])).outputs[0].tolist() == [4]
        assert engine.run(case("Div", [8], [0])).crash.signal == "SIGFPE"


def test_blocks_hold_each_function_and_the_cache_survives_damage(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "libsample.so"
    shutil.copy(sample_engine.folder() / path.name, path)
    found = blocks.blocks_of(path)
    loaded = ctypes.CDLL(str(path))
    entry = (
        ctypes.cast(loaded.Div, ctypes.c_void_p).value - ctypes.c_size_t.from_address(loaded._handle).value
    )
    assert entry in found.offsets[found.kinds & blocks.FUNCTION != 0]

    (cached,) = tmp_path.glob("cache/*/*.npz")
    whole = cached.read_bytes()
    for damaged in (b"", whole[:-40], whole[:300] + bytes([whole[300] ^ 1]) + whole[301:]):
        cached.write_bytes(damaged)
        np.testing.assert_array_equal(blocks.blocks_of(path).offsets, found.offsets)
    monkeypatch.setattr(blocks, "find_blocks", None)
    np.testing.assert_array_equal(blocks.blocks_of(path).offsets, found.offsets)


def test_a_file_that_is_no_library_is_named(tmp_path):
    (tmp_path / "libtext.so").write_text("INPUT(libother.so)")
    with pytest.raises(HarnessError, match=r"libtext\.so"):
        blocks.blocks_of(tmp_path / "libtext.so")
