"""Engine names, and runtimes under other interpreters. Releases come from a folder of wheels made here."""

import os
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.engines import environments, registry
from onnxfuzz.engines.adapter import NotInstalled
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.errors import BadInput, HarnessError

SITE = Path(np.__file__).parents[1]


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        ("tvm", ("tvm", "", "", "")),
        ("onnxruntime:CUDA==1.20.1", ("onnxruntime", "CUDA", "1.20.1", "")),
        ("backend:my.module@/a@b/python", ("backend", "my.module", "", "/a@b/python")),
        ("native:a b/k.c", ("native", "a b/k.c", "", "")),
    ],
)
def test_a_name_is_taken_apart(spec, parts):
    assert registry.parse(spec) == parts


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("onnxrt", "unknown engine 'onnxrt'.*onnxruntime"),
        ("onnxruntime=1.2", "unknown engine"),
        ("onnxruntime==", "nothing after"),
        ("onnxruntime==--help", "not a release number"),
        ("onnxruntime@/no/python", "not a Python interpreter"),
        ("tvm:cuda", "takes nothing"),
        ("backend", "as you would import it"),
        ("backend:a/b.py", "as you would import it"),
        ("backend:mine==1.0", "no releases that can be installed with pip"),
    ],
)
def test_a_bad_name_is_explained(spec, cause):
    with pytest.raises(BadInput, match=cause):
        Engine(spec)


def bare_python(folder, *packages):
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for package in packages:
        (site / package).symlink_to(SITE / package)
    return folder / "bin" / "python"


def test_a_worker_needs_only_numpy_and_its_runtime(tmp_path):
    python = bare_python(tmp_path / "a venv", "numpy", "numpy.libs", "onnxruntime")
    with Engine(f"onnxruntime@{python}") as engine:
        assert (engine.name, engine.python) == ("onnxruntime", str(python))
        assert engine.run(small_case()).outputs[0].tolist() == [3, 0.25]
    with Engine(f"tract@{python}") as engine, pytest.raises(HarnessError, match="No module named 'tract'"):
        engine.self_test()


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(bare_python(tmp_path, "numpy", "numpy.libs")))
    with Engine("tvm") as engine, pytest.raises(NotInstalled, match=r'pip install "\.\[tvm\]"'):
        engine.self_test()


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    folder = tmp_path / "wheels"
    folder.mkdir()
    for name, release in [
        ("numpy", "2.0"),
        *(("tract", r) for r in ("0.22.0", "0.23.9", "0.23.10", "0.24.0rc1", "0.24.0")),
    ]:
        with zipfile.ZipFile(folder / f"{name}-{release}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{release}.dist-info"
            wheel.writestr(f"{name}.py", "")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    (tmp_path / "uv.toml").write_text(f"no-index = true\noffline = true\nfind-links = ['{folder}']\n")
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path / "cache"))
    return folder


def test_final_releases_are_listed_in_order(wheels):
    assert environments.releases(registry.adapter_for("tract")) == ["0.23.9", "0.23.10", "0.24.0"]
    with pytest.raises(HarnessError, match="cannot list the releases of openvino"):
        environments.releases(registry.adapter_for("openvino"))


def test_an_environment_is_made_once(wheels):
    adapter = registry.adapter_for("tract")
    python = environments.environment_for(adapter, "0.23.9")
    assert len(list(python.parents[1].glob("lib/*/site-packages/tract-0.23.9.dist-info"))) == 1
    for wheel in wheels.iterdir():
        wheel.unlink()
    assert environments.environment_for(adapter, "0.23.9") == python
    with pytest.raises(HarnessError, match=r"cannot install tract==0\.8\.0"):
        environments.environment_for(adapter, "0.8.0")
