import itertools
import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from onnxfuzz.cli.main import main
from onnxfuzz.engines import environments
from onnxfuzz.errors import HarnessError
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.bisect import Failure, bisect

VERDICTS = {
    ".": Verdict("ok"),
    "X": Verdict("mismatch", symptom="wrong value"),
    "?": Verdict("unsupported"),
    "e": Verdict("error", symptom="refused"),
    "u": Verdict("unchecked"),
    "c": Verdict("crash", symptom="SIGSEGV"),
}
WRONG = Failure("mismatch", "wrong value")


def search(history, **known):
    """Each letter is a release, named by its position."""
    asked = []

    def judge(release):
        asked.append(release)
        return VERDICTS[history[int(release)]]

    found = bisect([str(index) for index in range(len(history))], judge, **known)
    assert len(asked) == len(set(asked)) == len(found.trials)
    edges = found.passes_before, found.first_failing, found.last_failing, found.fixed_in
    return tuple(edge and int(edge) for edge in edges), len(asked)


def test_every_stretch_is_found_past_releases_that_cannot_load():
    for letters in itertools.product(".X?", repeat=7):
        history = "".join(letters)
        first, last = history.find("X"), history.rfind("X")
        if first < 0 or "." in history[first:last]:
            continue
        before, after = history.rfind(".", 0, first), history.find(".", last)
        expected = tuple(None if index < 0 else index for index in (before, first, last, after))
        assert search(history)[0] == expected, history


def test_few_releases_are_tried_when_one_is_known_to_fail():
    edges, tried = search("." * 40 + "X" * 3 + "." * 21, failure=WRONG, seen_in="41")
    assert edges == (39, 40, 42, 43)
    assert tried <= 15


@pytest.mark.parametrize("neither", "ecu")
def test_another_failure_or_an_unjudged_result_is_neither_good_nor_bad(neither):
    assert search(f".{neither}X{neither}.", failure=WRONG)[0] == (0, 2, 2, 4)


@pytest.mark.parametrize(
    ("history", "edges"),
    [("eeeX.", (None, 3, 3, 4)), (".ee..", (0, 1, 2, 3)), ("X..e", (2, 3, 3, None)), ("?...", (None,) * 4)],
)
def test_an_error_in_old_releases_is_followed_only_for_want_of_another_failure(history, edges):
    assert search(history)[0] == edges


CASE = str(Path(__file__).parents[2] / "corpus" / "regressions" / "div-int-by-zero")
RUNTIME = """
import os, types
class Prepared:
    def run(self, inputs):
        if inputs[1].all():
            return [inputs[0] / inputs[1]]
        {}
def prepare(model):
    return Prepared()
"""


@pytest.fixture
def releases(tmp_path, monkeypatch):
    """Each release is an interpreter with its own module `toy` on its path."""
    behaviours = {"1.0": None, "2.0": "raise ValueError", "3.0": "os.abort()", "4.0": "raise ValueError"}

    def environment_for(adapter, release):
        if behaviours[release] is None:
            raise HarnessError("no wheel")
        folder = tmp_path / release
        folder.mkdir()
        (folder / "toy.py").write_text(RUNTIME.format(behaviours[release]))
        (folder / "python").write_text(f'#!/bin/sh\nPYTHONPATH="{folder}" exec "{sys.executable}" "$@"\n')
        (folder / "python").chmod(0o755)
        return folder / "python"

    monkeypatch.setattr(environments, "releases", lambda adapter: list(behaviours))
    monkeypatch.setattr(environments, "environment_for", environment_for)
    return behaviours


def test_the_command_names_the_releases(releases):
    result = CliRunner().invoke(main, ["bisect", CASE, "--engine", "backend:toy", "--json"])
    assert result.exit_code == 0, result.output
    found = json.loads(result.stdout)
    assert [found[key] for key in ("passes_before", "first_failing", "fixed_in")] == ["2.0", "3.0", "4.0"]
    assert [trial["result"] for trial in found["trials"]] == ["cannot load", "passes", "fails", "passes"]


def test_a_release_that_refuses_everything_is_not_good(releases):
    releases["2.0"] = "pass\ndel Prepared.run"
    result = CliRunner().invoke(main, ["bisect", CASE, "--engine", "backend:toy"])
    assert (
        "It already fails in backend:toy 3.0, the oldest release that could be tested. It was fixed in 4.0"
        in result.stdout
    )


def test_the_command_fails_when_no_release_loads(releases):
    releases.update(dict.fromkeys(releases))
    result = CliRunner().invoke(main, ["bisect", CASE, "--engine", "backend:toy"])
    assert (result.exit_code, "no release of backend:toy could load" in result.stderr) == (2, True)
