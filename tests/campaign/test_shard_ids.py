"""Separate runs choose ids on their own, and merging them must neither lose a finding nor hide one."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.campaign.shards import merge_shards
from onnxfuzz.case import codec
from onnxfuzz.report import history
from onnxfuzz.report.nightly import Night, as_on
from onnxfuzz.triage import contents
from onnxfuzz.triage.store import Store
from support.examples import example
from support.findings import cli
from support.paths import SUPPORT

ID = "0123456789ab"


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """The folders of two findings with different causes."""
    a = np.float32([[1, 2], [3, 4]])
    cases = {
        "alpha": example([("Gemm", ("a", "b"), ("y",), {"alpha": 2.0})], {"a": a, "b": a + 1}),
        "keepdims": example([("ReduceSum", ("a",), ("y",), {"keepdims": 0})], {"a": a}),
    }
    folders = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("found"))
        patch.setenv("PYTHONPATH", str(SUPPORT))
        patch.setenv("FLAWS", " ".join(cases))
        for flaw, one in cases.items():
            Path("case.onnx").write_bytes(codec.encode(one.case))
            result = cli("triage", "case.onnx", "--engine", "backend:overlapping_flaws", "--json")
            folders[flaw] = Path(json.loads(result.stdout)[0]["path"]).resolve()
        yield folders


def shard(root, name, folder, as_id, aliases=(), inherited=False):
    reports = root / "shards" / name / "reports"
    target = shutil.copytree(folder, reports / "findings" / as_id)
    contents.update(target, {"id": as_id, "aliases": aliases})
    night = Night("2027-01-01T00:00:00+00:00", failed=[as_id], inherited=[as_id] if inherited else [])
    history.append(reports / "nights", asdict(night))


def merged(root):
    night = merge_shards(root / "shards", root / "corpus", root / "reports")
    findings = as_on(night, Store(root / "reports").all())
    assert sorted(night.failed) == sorted(one.finding.id for one in findings)
    return findings


def test_two_causes_with_one_id_stay_two_findings(found, tmp_path):
    shard(tmp_path, "1", found["alpha"], ID, inherited=True)
    shard(tmp_path, "2", found["keepdims"], ID)
    first = merged(tmp_path)
    assert [(one.finding.ops, one.state) for one in first] == [
        (("ReduceSum",), "new"),
        (("Gemm",), "inherited"),
    ]
    assert [len(one.finding.causes) for one in first] == [1, 1]
    assert [one.finding for one in merged(tmp_path)] == [one.finding for one in first]


@pytest.mark.parametrize("order", ["12", "21"])
def test_an_alias_in_one_shard_does_not_cover_a_finding_of_another(found, tmp_path, order):
    shard(tmp_path, order[0], found["alpha"], "f" * 12, aliases=[ID])
    shard(tmp_path, order[1], found["keepdims"], ID)
    assert sorted(one.ids for one in merged(tmp_path)) == [(ID,), ("f" * 12,)]


@pytest.mark.parametrize(("inherited", "states"), [(False, ["new"]), (True, ["new", "inherited"])])
def test_a_regression_is_not_folded_into_an_inherited_finding(found, tmp_path, inherited, states):
    shard(tmp_path, "1", found["alpha"], ID, inherited=inherited)
    shard(tmp_path, "2", found["alpha"], "f" * 12)
    assert [one.state for one in merged(tmp_path)] == states
