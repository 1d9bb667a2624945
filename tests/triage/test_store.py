import errno
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from onnxfuzz.case.model import Options
from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.native.crash import Crash
from onnxfuzz.oracle.verdict import Worst
from onnxfuzz.triage.known import mark
from onnxfuzz.triage.store import Store
from support.findings import add, division, finding

ONE = finding()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "reports")


def rewrite(stored, **fields):
    path = stored.path / "finding.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **fields}))


def test_a_finding_comes_back_whole_with_its_options(store):
    crash, worst = Crash("SIGSEGV", "run", backtrace=("a", "b")), Worst(0, (1, 2), "nan", "0", "1", 3)
    found = finding(crash=crash, worst=worst, matters={"4 threads": "passes"}, repro_fails=True)
    options = Options(False, 4, ("Fusion",), 2)
    add(store, found, division(options=options))
    stored = Store(store.reports).get(found.id[:3])
    assert (stored.finding, stored.state, stored.case().options) == (found, "new", options)
    assert [feed.tolist() for feed in stored.case().feeds] == [[6, 9], [3, 2]]


def test_only_a_minimal_case_or_a_request_replaces_what_is_stored(store):
    add(store, replace(ONE, minimal=False, detail="first"))
    assert add(store, replace(ONE, minimal=False, detail="second")).finding.detail == "first"
    assert add(store, replace(ONE, detail="third")).finding.detail == "third"
    assert add(store, replace(ONE, detail="fourth")).finding.detail == "third"
    assert add(store, replace(ONE, detail="fifth"), replace=True).finding.detail == "fifth"
    assert [path.name for path in store.folder.iterdir()] == [ONE.id]


def test_ranking(store):
    expected = [
        finding("z", kind="crash", crash=Crash("SIGSEGV", "run", memory_error=True)),
        finding("y"),
        finding("b", kind="crash", special="NaN"),
        finding("a", attempts=3),
        finding("c", kind="error"),
        finding("d", special="NaN"),
    ]
    for found in reversed(expected):
        add(store, found)
    assert [stored.finding for stored in store.all()] == expected


def test_prefixes_must_be_unique(store):
    add(store, finding(id="abc000000000"))
    add(store, finding(id="abd000000000"))
    assert store.get("ABD").finding.id == "abd000000000"
    for prefix, says in (
        ("ab", "2 ids"),
        ("fffff", "no finding"),
        ("", "no finding"),
        ("../x", "no finding"),
    ):
        with pytest.raises(BadInput, match=says):
            store.get(prefix)


def test_a_fixed_finding_that_is_seen_again_is_regressed_until_marked_anew(store):
    add(store, ONE)
    assert store.seen(ONE.id).state == "new"
    mark(store.known_path, ONE.id, "fixed")
    assert Store(store.reports).state(ONE.id) == "fixed"
    assert store.seen(ONE.id).state == "regressed"
    assert Store(store.reports).all()[0].state == "regressed"
    store.known_path.write_text(store.known_path.read_text().replace('"fixed"', '"known"'))
    assert store.seen(ONE.id).state == "known"


@pytest.mark.parametrize(
    ("marked", "after"), [(None, "regressed"), ("known", "regressed"), ("wontfix", "wontfix")]
)
def test_a_finding_that_passed_and_fails_again(store, marked, after):
    add(store, ONE)
    if marked:
        mark(store.known_path, ONE.id, marked)
    assert store.observe(ONE.id, fails=False) == "fixed"
    assert store.observe(ONE.id, fails=True) == after


@pytest.mark.parametrize(
    "damage", ["", "{", "[]", '{"format": 1}', {"ops": 3}, {"id": "../x"}, {"crash": {}}]
)
def test_a_damaged_finding_hides_no_other_and_is_mended_when_found_again(store, damage):
    stored, other = add(store, ONE), add(store, finding("other"))
    if isinstance(damage, str):
        (stored.path / "finding.json").write_text(damage)
    else:
        rewrite(stored, **damage)
    assert store.all() == [other]
    assert "damaged" in str(store.problems[stored.path])
    assert add(store, ONE).finding == ONE


def test_a_newer_finding_is_refused_untouched(store):
    stored = add(store, ONE)
    rewrite(stored, format=2)
    before = (stored.path / "finding.json").read_bytes()
    assert store.all() == []
    for attempt in (lambda: store.get(ONE.id), lambda: add(store, ONE, replace=True)):
        with pytest.raises(NewerFormat):
            attempt()
    assert (stored.path / "finding.json").read_bytes() == before


def test_a_full_disk_leaves_the_old_finding(store):
    def write(folder):
        (folder / "model.onnx").write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    stored = add(store, ONE)
    with pytest.raises(OSError, match="No space"):
        store.add(ONE, write, replace=True)
    assert store.all() == [stored]
    assert list(store.folder.iterdir()) == [stored.path]


def test_dying_between_the_two_renames_of_a_replacement_loses_nothing(store, monkeypatch):
    rename = Path.rename

    def dying(path, target):
        rename(path, target)
        raise KeyboardInterrupt

    add(store, ONE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", dying)
        add(store, replace(ONE, detail="later"), replace=True)
    assert Store(store.reports).get(ONE.id).case().feeds[0].tolist() == [6, 9]
    add(store, finding("other"))
    assert store.get(ONE.id).path == store.folder / ONE.id


def test_writers_that_race_all_succeed(store):
    def write(number):
        found = finding(str(number % 3))
        add(Store(store.reports), found, replace=True)
        mark(store.known_path, found.id, "known")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(60)))
    assert [stored.state for stored in store.all()] == ["known"] * 3
    assert not store.problems
