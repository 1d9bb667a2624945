"""What `check` says besides its verdict: every wrong node, the first NaN, and what the baseline does."""

import json

import numpy as np
import onnx.parser
import pytest
from onnx.numpy_helper import from_array

import onnxfuzz
from support import two_builds
from support.findings import cli


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_builds.install(tmp_path)


def save(text, feeds, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {text}')
    model.graph.initializer.extend(from_array(np.asarray(x), name) for name, x in constants.items())
    onnx.save(model, "m.onnx")
    np.savez("m.npz", **feeds)


def waves(body="a = Sin(x) y = Cos(a)"):
    save(f"(float[4] x) => (float[4] y) {{ {body} }}", {"x": X})


def check(*options):
    result = cli("check", "m.onnx", "m.npz", "--json", *options)
    return result.exit_code, json.loads(result.stdout)[0]


X = np.float32([0.1, 0.2, 0.3, 0.4])


def test_a_mask_that_overflowed_in_float16_is_named_with_its_values():
    save(
        "(float16[4,8] x, float16[4,8] mask) => (float16[4,8] y)"
        "{ b = Mul(mask, low) s = Add(x, b) y = MatMul(s, w) }",
        {"x": np.ones((4, 8), "f2"), "mask": np.zeros((4, 8), "f2")},
        low=np.float16("-inf"),
        w=np.eye(8, dtype="f2"),
    )
    code, row = check()
    assert (code, row["verdict"], row["nodes"]) == (2, "unchecked", [])
    assert row["not_finite"] == {"name": "", "op": "Mul", "index": 0}
    assert row["judged"] == pytest.approx(1 / 3)
    assert "'mask' is 0 and 'low' is -inf" in row["detail"]


def test_a_good_case_in_the_same_folder_does_not_make_nan_a_pass(tmp_path):
    for name, x in (("good", X), ("bad", -X)):
        save("(float[4] x) => (float[4] y) { y = Log(x) }", {"x": x})
        (tmp_path / "both").mkdir(exist_ok=True)
        for kind in ("onnx", "npz"):
            (tmp_path / f"m.{kind}").rename(tmp_path / "both" / f"{name}.{kind}")
    result = cli("check", "both", "--json")
    assert sorted(row["verdict"] for row in json.loads(result.stdout)) == ["ok", "unchecked"]
    assert result.exit_code == 2 and "bad.onnx: NaN or infinity" in result.stderr


def test_nan_in_the_output_of_a_wrong_engine_is_a_mismatch(monkeypatch, tmp_path):
    source = tmp_path / "sines.py"
    source.write_text(source.read_text().replace("y * 2 if", "y * np.nan if"))
    monkeypatch.setenv("NEW", "Sin-double")
    waves()
    code, row = check("--engine", "backend:newer")
    assert (code, row["nodes"], row["not_finite"]) == (1, [row["node"]], row["node"])
    assert row["errors"] == [{"absolute": None, "relative": None}]


def test_every_wrong_node_is_listed_with_its_size_and_that_of_the_outputs(monkeypatch):
    monkeypatch.setenv("NEW", "Sin-skew Cos-double")
    waves()
    result = onnxfuzz.check("m.onnx", [X], engine="backend:newer")
    assert [(node.op, node.index) for node in result.nodes] == [("Sin", 0), ("Cos", 1)]
    sizes = [np.sin(0.4) / 1000, np.cos(np.sin(0.1))]
    assert [error.absolute for error in result.errors] == pytest.approx(sizes, rel=0.01)
    assert result.errors[0].relative == pytest.approx(sizes[0] / np.sin(X).mean(), rel=0.01)
    assert result.moved["y"].absolute == pytest.approx(sizes[1], rel=0.01)
    lines = [line.strip() for line in cli("check", "m.onnx", "--engine", "backend:newer").stdout.splitlines()]
    assert lines[2] == "2 nodes are wrong, the worst first:"
    assert lines[3].startswith("node 1 (Cos) is off by ") and lines[4].startswith(
        "node 0 (Sin) is off by 0.00039"
    )
    assert lines[6].startswith("the output 'y' is off by ")


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ("Sin-skew", "", (1, "mismatch", "ok")),
        ("", "Sin-skew", (0, "ok", "mismatch")),
        ("Sin-skew", "Sin-skew", (0, "inherited", "mismatch")),
        ("Sin-skew Cos-double", "Sin-skew", (1, "mismatch", "mismatch")),
    ],
)
def test_a_baseline_gets_a_verdict_of_its_own(monkeypatch, new, old, expected):
    monkeypatch.setenv("NEW", new)
    monkeypatch.setenv("OLD", old)
    waves()
    code, row = check("--engine", "backend:newer", "--baseline", "backend:older")
    assert (code, row["verdict"], row["baseline"]["verdict"]) == expected
    assert len(row["baseline"]["nodes"]) == len(old.split())
