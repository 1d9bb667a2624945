import json
import subprocess
import sys

import pytest

from onnxfuzz.triage.store import Store
from support.findings import HOSTILE, add, cli, division, finding

ONE = finding(title=HOSTILE, detail=HOSTILE)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Store(tmp_path / "reports")
    add(store, ONE, division(names=(HOSTILE, "b", "y")))
    return store


def test_list_and_mark(store):
    (listed,) = json.loads(cli("list", "--json").stdout)
    assert listed == {
        **{"baseline": "", "related": [], "unseen": False},
        **{"id": ONE.id, "kind": "mismatch", "engine": "onnxruntime", "ops": ["Div"], "title": HOSTILE},
        **{"state": "new", "path": f"reports/findings/{ONE.id}", "severity": "high", "published": None},
        **{"reason": "", "flaky": False, "location": None},
    }
    marked = cli("mark", ONE.id[:4], "wontfix", "--issue", "https://example.com/7", "--json")
    assert json.loads(marked.stdout)["state"] == "wontfix"
    assert json.loads(cli("list", "--state", "new", "--json").stdout) == []
    assert json.loads(cli("show", ONE.id[:4], "--json").stdout)["issue"] == "https://example.com/7"


def test_marking_fixed_again_ends_a_regression(store):
    for _ in range(2):
        cli("mark", ONE.id, "fixed")
        assert json.loads(cli("list", "--json").stdout)[0]["state"] == "fixed"
        assert store.seen(ONE.id).state == "regressed"


@pytest.mark.parametrize(
    "command", [["list"], ["show", ONE.id], ["mark", ONE.id, "known"], ["repro", ONE.id]]
)
def test_no_text_reaches_the_terminal_as_an_escape(store, command):
    # The runner would strip escapes itself.
    done = subprocess.run([sys.executable, "-m", "onnxfuzz", *command], capture_output=True, text=True)
    assert done.returncode == 0 and ONE.id in done.stdout
    assert ("\\x1b[2J" in done.stdout) == (command[0] != "repro")


@pytest.mark.parametrize(("content", "status", "says"), [("{", 0, "damaged"), ('{"format": 9}', 2, "newer")])
def test_list_names_what_it_cannot_read_and_shows_the_rest(store, content, status, says):
    (add(store, finding("other")).path / "finding.json").write_text(content)
    result = cli("list", "--json")
    assert (result.exit_code, len(json.loads(result.stdout))) == (status, 1)
    assert says in result.stderr


@pytest.mark.parametrize("command", [["show"], ["repro"], ["minimize"]])
def test_an_unknown_id(store, command):
    result = cli(*command, "ffff")
    assert result.exit_code == 2 and "'ffff'" in result.stderr


def test_a_stored_engine_name_cannot_choose_a_program(store):
    found = add(store, finding("foreign", engine="onnxruntime@/bin/false")).finding
    result = cli("repro", found.id)
    assert result.exit_code == 2 and "--engine" in result.stderr


def test_list_and_help_import_nothing_heavy(store):
    code = (
        "import sys; from onnxfuzz.cli.main import main\n"
        "for arguments in (['list'], ['--help']): main(arguments, standalone_mode=False)\n"
        "sys.exit(' '.join({'numpy', 'onnx', 'rich', 'jinja2', 'tomlkit'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
