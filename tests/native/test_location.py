"""Places in the source. The logs in failure_logs/ were recorded from the runtimes and from small programs."""

import contextlib
import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.case.folder import write_folder
from onnxfuzz.engines.engine import Engine
from onnxfuzz.native import anatomy, location
from onnxfuzz.native.location import Location, bare_function, in_message, shareable
from onnxfuzz.native.sanitizer import read_report
from onnxfuzz.oracle.located import location_to_report
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.report.nightly import Night
from onnxfuzz.report.sarif import sarif
from onnxfuzz.triage.store import Store
from support import sample_engine
from support.findings import binary, cli
from support.paths import SUPPORT

HERE = Path(__file__).parent


def log(name):
    return (HERE / "failure_logs" / f"{name}.log").read_text()


@pytest.mark.parametrize(
    ("name", "place"),
    [
        (
            "onnxruntime-cast-chain-subgraph-reader",
            "include/onnxruntime/core/framework/op_kernel_context.h:45"
            " in onnxruntime::OpKernelContext::Input",
        ),
        (
            "onnxruntime-matmul-batchnorm-fusion-types",
            "onnxruntime/core/optimizer/initializer.cc:446 in onnxruntime::Initializer::div",
        ),
        (
            "onnxruntime-matmul-nbits-fusion-outer-weight",
            "qdq_actions.cc:132 in TransposeDQWeightsForMatMulNBits",
        ),
        ("onnxruntime-divmul-fusion-lost-edge", "None"),
        ("openvino-constant-conv-empty-child-edge", "src/plugins/intel_cpu/src/node.cpp:704"),
        ("openvino-loop-carries-optional", "src/frontends/onnx/frontend/src/op/loop.cpp:306"),
    ],
)
def test_a_message_names_its_innermost_place(name, place):
    assert str(in_message(log(name))) == place


def test_a_place_that_only_passes_an_error_on_is_not_named():
    assert in_message("Exception from src/inference/src/cpp/core.cpp:117:\nvector::_M_range_check") is None


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("tract-gather-index-out-of-range", "core/src/ops/array/gather.rs:85"),
        ("assertion", "pool.cc:3 in nn::Pool::run"),
        ("uncaught", "pool.cc:31"),
    ],
)
def test_last_words_name_a_place_and_an_earlier_warning_does_not(name, place):
    def aborted(stderr):
        return anatomy.examine(-signal.SIGABRT, "run", bytes(anatomy.RECORD_SIZE), stderr).location

    warning = "[W] graph.cc:12 Resolve is slow\n"
    assert str(aborted(warning + log(name))) == place
    assert aborted(warning) is None


def test_a_sanitizer_names_the_line_and_the_function():
    place = read_report((HERE / "sanitizer_logs" / "overrun-symbolised.log").read_text(), "run").location
    assert (Path(place.file).name, place.line, place.known_from) == ("faulty.c", 18, location.SANITIZER)
    assert place.function.isidentifier()


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/home/ada/onnxruntime/onnxruntime/core/graph/graph.cc", "onnxruntime/core/graph/graph.cc"),
        ("/home/ada/.cargo/registry/src/index-1f/ndarray-0.17.2/src/lib.rs", "ndarray-0.17.2/src/lib.rs"),
        ("/project/src/relax/op/../op/binary.cc", "src/relax/op/binary.cc"),
        ("/home/ada/src/secret/div.c", "div.c"),
        ("../../ada/div.c", "div.c"),
        ("C:\\Users\\ada\\div.c", "div.c"),
        ("./kernels/div.c", "kernels/div.c"),
    ],
)
def test_a_path_keeps_no_folder_of_the_machine(path, shown):
    assert shareable(path) == shown


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        ("const T* a::B<std::pair<int, T> >::f(int) const [with T = float]", "a::B::f"),
        ("a::(anonymous namespace)::f(int)::{lambda(long)#1}::operator()(long) const", "a::f"),
        ("bool a::B::operator<(B const&)", "a::B::operator"),
        ("Div.part.0", "Div"),
    ],
)
def test_a_function_is_named_alike_in_every_instance(signature, name):
    assert bare_function(signature) == name


def test_lines_tell_places_apart_only_within_one_build():
    def differs(other, same_build=False):
        return Location("a/div.cc", 7, "ns::Div::run").differs_from(other, same_build=same_build)

    assert differs(Location("a/div.cc", 9, "ns::Div::run"), same_build=True)
    assert not differs(Location("div.cc", 9, "run"))
    assert differs(Location("a/mod.cc", 7, "ns::Div::run"))
    assert differs(Location("a/div.cc", 7, "ns::Div::check"))
    assert not differs(Location(function="Div", known_from=location.CLASSES), same_build=True)


@pytest.mark.skipif(not shutil.which("addr2line"), reason="it needs binutils")
@pytest.mark.parametrize(
    ("flag", "place"),
    [("-g", "sample.c:{} in Null"), ("-g0", "Null"), ("-s", "Null")],
    ids=["debug information", "symbol table", "exported"],
)
def test_a_crash_is_placed_as_exactly_as_the_build_allows(tmp_path, flag, place):
    source = SUPPORT / "sample" / "sample.c"
    shutil.copy(source.with_name("sample_backend.py"), tmp_path)
    subprocess.run(
        ["cc", flag, "-w", "-shared", "-fPIC", source, "-o", tmp_path / "libsample.so"], check=True
    )
    line = source.read_text().partition("OP(Null)")[0].count("\n") + 1
    with contextlib.chdir(tmp_path), Engine(sample_engine.SPEC) as engine:
        assert str(engine.run(sample_engine.case("Null")).crash.location) == place.format(line)
        assert engine.run(sample_engine.case("DoubleFree")).crash.location is None


@pytest.mark.parametrize(
    ("spec", "op", "optimiser", "file"),
    [
        ("onnxruntime", "Div", None, "onnxruntime/core/providers/cpu/math/element_wise_ops.cc"),
        ("onnxruntime", "Div", "FuseReluClip", "onnxruntime/core/optimizer/relu_clip_fusion.cc"),
        ("reference", "Div", None, "onnx/reference/ops/op_div.py"),
    ],
)
def test_a_wrong_result_names_its_kernel_or_optimiser_and_the_file(spec, op, optimiser, file):
    case, wrong = binary(op, np.ones(2), np.ones(2)), Verdict("mismatch")
    with Engine(spec) as engine:
        place = location_to_report(engine, case, wrong, optimiser)
        assert (place.file, place.line, place.function) == (file, 0, optimiser or op)
        assert location_to_report(engine, case, wrong, "") is None


BACKEND = """
import numpy as np

def divide(a, b):
    return np.reshape(a, (7, 7))

class Model:
    def run(self, inputs):
        try:
            return [divide(*inputs)]
        except ValueError as error:
            raise RuntimeError("the node failed") from error

def prepare(model):
    return Model()
"""


def test_every_report_gives_the_backends_own_line_and_no_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/ops.py").write_text(BACKEND)
    write_folder(binary("Div", np.ones(2, "f"), np.ones(2, "f")), Path("case"))
    subprocess.run("git init -q && git add mine", shell=True, check=True)
    (found,) = json.loads(cli("triage", "case", "--engine", "backend:mine.ops", "--json").stdout)
    assert found["location"] == vars(Location("mine/ops.py", 5, "divide", location.TRACEBACK))
    cli("report")
    alerts = sarif(Night(""), Store(Path("reports")).all())
    shared = [Path(found["path"], "report.md").read_text(), Path("reports/index.html").read_text(), alerts]
    assert all("mine/ops.py:5 in divide" in text for text in [*shared, cli("show", found["id"]).stdout])
    assert not any(
        str(tmp_path) in text for text in [*shared, Path(found["path"], "finding.json").read_text()]
    )
    assert json.loads(alerts)["runs"][0]["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "mine/ops.py"},
        "region": {"startLine": 5},
    }
