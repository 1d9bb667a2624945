"""Nothing known hides something new: a few of the pairs that benchmarks/pairs.py plants."""

import importlib
import random
from pathlib import Path

import pytest

from support.findings import cli

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def pairs(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    module = importlib.import_module("pairs")
    with module.workshop():
        yield module


@pytest.mark.parametrize(
    ("name", "way"),
    [
        ("Sub-one-message-narrower-trigger", "known"),
        ("Softmax-value-then-shape", "known"),
        ("Pad-two-modes", "known"),
        ("Sign-one-error-two-triggers", "known"),
        ("ReduceMin-value-also-in-a-branch", "known"),
        ("Elu-wide-then-narrow-error", "known"),
        ("Ceil-panics-at-two-lines", "baseline"),
    ],
)
def test_the_second_flaw_of_a_hard_pair_fails_the_run(pairs, name, way):
    assert pairs.outcome(pairs.BY_NAME[name], way) == pairs.CAUGHT


@pytest.mark.parametrize(("seed", "way"), [(0, "known"), (1, "baseline")])
def test_the_second_flaw_of_a_drawn_pair_fails_the_run(pairs, seed, way):
    quick = [pair for name, pair in pairs.BY_NAME.items() if "hang" not in name and not pair.needs_baseline]
    assert pairs.outcome(random.Random(seed).choice(quick), way) == pairs.CAUGHT


def test_a_known_error_stays_known_when_its_line_moves(pairs):
    pair = pairs.BY_NAME["Tanh-one-message-two-functions"]
    pairs.plant(pair)
    assert cli("triage", "first", "--engine", "backend:candidate").exit_code == 1
    cli("mark", "--all-new", "known")
    source = Path("paired_flaws.py")
    source.write_text("\n\n" + source.read_text())
    assert cli("triage", "second", "--engine", "backend:candidate").exit_code == 0
