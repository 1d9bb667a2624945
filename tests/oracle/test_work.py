import numpy as np
import onnx.parser
import pytest

import onnxfuzz
from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.oracle import work
from support.findings import cli

IMPORTS = 'opset_import: ["" : 19, "local" : 1]'
FOREVER = 2**63 - 1


def model(nodes, functions="", inputs=""):
    header = f"<ir_version: 10, {IMPORTS}> g (float[2] x{inputs}) => (float[2] y)"
    return onnx.parser.parse_model(f"{header} {{ {nodes} }} {functions}")


def function(name, nodes):
    return f'<domain: "local", {IMPORTS}> {name} (x) => (y) {{ {nodes} }}'


def number(name, value):
    return f"{name} = Constant<value = int64 {{{value}}}>()"


def loop(count, condition="d = Identity(c)", step="u = Neg(v)", go="go", x="x", y="y", depth=""):
    ports = "(int64 i{0}, bool c{0}, float[2] v{0}) => (bool d{0}, float[2] u{0})".format(depth)  # noqa: UP032
    body = f"<body = b{depth} {ports} {{ {condition} {step} }}>"
    return f"{y} = Loop({count}, {go}, {x}) {body}"


GO = "go = Constant<value = bool {1}>()"


def check_work(proto, *more):
    graph = to_graph(proto, {port.name for port in proto.graph.input})
    work.check_work(Case(graph, (np.float32([1, 2]), *more)))


@pytest.fixture
def few_trips(monkeypatch):
    monkeypatch.setattr(work, "MAX_TRIPS", 100)


@pytest.fixture
def no_engine_runs(monkeypatch):
    monkeypatch.setattr(Engine, "run", lambda *_, **__: pytest.fail("the engine ran the model"))


def doubling(depth):
    calls = [function(f"F{i}", f"t = local.F{i + 1}(x) y = local.F{i + 1}(t)") for i in range(depth)]
    return model("y = local.F0(x)", " ".join([*calls, function(f"F{depth}", "y = Neg(x)")]))


@pytest.mark.parametrize(
    ("proto", "says"),
    [
        (doubling(30), "1,073,741,824 nodes when its functions are expanded, past the limit of 20,000"),
        (model("y = local.F(x)", function("F", "y = local.F(x)")), "'F' calls itself"),
        (model(f"{GO} {number('n', 10**9)} {loop('n')}"), "more trips than the limit of 65,536"),
    ],
    ids=["doubling", "recursive", "long-loop"],
)
def test_too_much_work_is_refused_before_any_engine_runs(tmp_path, no_engine_runs, proto, says):
    onnx.save(proto, tmp_path / "m.onnx")
    for command in (["check"], ["triage", "--reports", str(tmp_path / "reports")]):
        result = cli(*command, str(tmp_path / "m.onnx"))
        assert result.exit_code == 2 and says in result.stderr and "m.onnx" in result.stderr
    with pytest.raises(BadInput, match=says):
        onnxfuzz.check(proto)


def test_functions_within_the_limit_are_judged():
    assert onnxfuzz.check(doubling(4)).verdict == "ok"


@pytest.mark.parametrize(
    "proto",
    [
        model(f"{number('n', 101)} {loop('n', go='')}"),
        model(f"{GO} {number('k', 11)} n = Mul(k, k) {loop('n')}"),
        model(f"{GO} {number('k', 200)} " + loop('""', "d = Less(i, k)")),
        model(f"{GO} " + loop('""', "d = Constant<value = bool {1}>()")),
        model("y = local.F(x)", function("F", f"{GO} {number('n', 101)} {loop('n')}")),
        model(
            f"{GO} {number('n', 101)} y = If(go) "
            f"<then_branch = t () => (float[2] p) {{ {loop('n', y='p')} }},"
            " else_branch = e () => (float[2] q) { q = Neg(x) }>"
        ),
    ],
    ids=["no-condition", "computed", "counted", "endless", "in-a-function", "in-a-branch"],
)
def test_trips_are_counted_however_they_are_given(few_trips, proto):
    with pytest.raises(BadInput, match="more trips"):
        check_work(proto)


def test_a_fed_trip_count_is_refused_only_past_the_limit(few_trips):
    proto = model(f"{GO} {loop('n')}", inputs=", int64 n")
    check_work(proto, np.array(100))
    with pytest.raises(BadInput, match="more trips"):
        check_work(proto, np.array(101))


def test_the_trips_of_a_scan_are_the_length_of_its_input(few_trips):
    body = "b (float[2] s, float[2] e) => (float[2] t) { t = Add(s, e) }"
    proto = model(f"y = Scan<num_scan_inputs = 1, body = {body}>(x, rows)", inputs=", float[n, 2] rows")
    check_work(proto, np.ones((100, 2), np.float32))
    with pytest.raises(BadInput, match="more trips"):
        check_work(proto, np.ones((101, 2), np.float32))


def test_nested_loops_multiply():
    inner = loop("n", "d2 = Identity(c2)", "u2 = Neg(v2)", x="v", y="u", depth="2")
    with pytest.raises(BadInput, match="past the limit of 1,000,000"):
        check_work(model(f"{GO} {number('n', 1000)} {loop('n', step=inner)}"))


def test_a_while_loop_that_ends_soon_is_judged_whatever_its_trip_count():
    proto = model(f"{GO} {number('n', FOREVER)} {number('k', 5)} {loop('n', 'd = Less(i, k)')}")
    assert onnxfuzz.check(proto).verdict == "ok"
