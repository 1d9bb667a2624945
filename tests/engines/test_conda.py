"""Installing from conda-forge, with a script in the installer's place."""

import pytest

from onnxfuzz.engines.adapter import NotInstalled
from onnxfuzz.engines.conda import Environment
from onnxfuzz.errors import HarnessError

TOOL = Environment("tool", "a tool", ("tool>=2",), "linux-aarch64")


@pytest.fixture
def installer(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))

    def write(last_line):
        record = f'echo "$CONDA_SUBDIR $*" >> {tmp_path}/calls'
        (tmp_path / "mamba").write_text(f'#!/bin/sh\n{record}\n/bin/mkdir "$4"\n{last_line}\n')
        (tmp_path / "mamba").chmod(0o755)
        return tmp_path / "calls"

    return write


def test_without_an_installer_the_message_says_what_to_install(installer):
    with pytest.raises(NotInstalled, match=r"a tool \(tool>=2\).*`micromamba`, `mamba` or `conda`"):
        TOOL.installed()


def test_it_is_installed_once_from_conda_forge_alone_and_says_so(installer, capsys):
    calls = installer("echo chatter")
    assert TOOL.installed() == TOOL.installed() == TOOL.folder
    (call,) = calls.read_text().splitlines()
    assert call.startswith("linux-aarch64 create") and "--override-channels --channel conda-forge" in call
    printed = capsys.readouterr()
    assert printed.err.count("Installing a tool") == 1 and not printed.out
    assert not TOOL._replace(packages=("tool>=3",)).is_cached()


def test_an_install_that_failed_or_was_cut_short_is_made_again(installer):
    installer("echo nothing provides tool >&2; exit 1")
    with pytest.raises(HarnessError, match="cannot install tool>=2: nothing provides tool"):
        TOOL.installed()
    assert not TOOL.folder.exists()
    (TOOL.folder / "half").mkdir(parents=True)
    installer("")
    assert [path.name for path in TOOL.installed().iterdir()] == ["complete"]
