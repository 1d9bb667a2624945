import json

from click.testing import CliRunner

from onnxfuzz.cli.main import main
from onnxfuzz.engines import registry

WRONG = "class Model:\n    def run(self, x): return [x[0] * x[1]]\ndef prepare(model): return Model()\n"


def test_a_working_engine_is_proved_and_a_wrong_one_is_broken(tmp_path, monkeypatch):
    (tmp_path / "wrong.py").write_text(WRONG)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(
        main, ["doctor", "--json", "--engine", "reference", "--engine", "backend:wrong"]
    )
    good, bad = json.loads(result.stdout)
    assert (good["state"], good["coverage"], bad["state"], result.exit_code) == ("ok", True, "broken", 2)
    assert "a plain Div gave" in bad["detail"]


def test_a_missing_extra_is_listed_and_fails_only_when_asked_for(tmp_path, monkeypatch):
    (tmp_path / "tract.py").write_text("raise ModuleNotFoundError(\"No module named 'tract'\")")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(registry, "NAMES", ("tract", "backend"))
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 0
    assert "missing" in result.stdout and 'pip install ".[tract]"' in result.stdout
    assert CliRunner().invoke(main, ["doctor", "--engine", "tract"]).exit_code == 2


def test_a_library_that_is_too_old_is_named(tmp_path, monkeypatch):
    (tmp_path / "onnx-1.2.0.dist-info").mkdir()
    (tmp_path / "onnx-1.2.0.dist-info" / "METADATA").write_text("Name: onnx\nVersion: 1.2.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = CliRunner().invoke(main, ["doctor", "--json", "--engine", "reference"])
    (row,) = json.loads(result.stdout)
    assert (row["engine"], row["state"], row["version"], result.exit_code) == ("onnx", "broken", "1.2.0", 2)
    assert 'pip install "onnx>=' in row["detail"]
