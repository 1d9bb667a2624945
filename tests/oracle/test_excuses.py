import numpy as np
import onnx.parser
import pytest

from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.generate.editor import Example
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.ops.nesting import without_calls
from onnxfuzz.oracle.judge import assess, examine, judge_batch
from support.examples import div

ONE, ZERO = np.int32([1]), np.int32([0])


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as engine:
        yield engine


@pytest.fixture
def refusing(engine, monkeypatch):
    """Makes the engine refuse, in a phase, every case for which a condition holds."""

    def install(phase, condition=lambda case: True):
        run, refusal = engine.run, Refused(phase, "no luck", False)
        monkeypatch.setattr(engine, "run", lambda case: refusal if condition(case) else run(case))

    return install


def case_of(text, *feeds):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19, "f" : 1]> g {text}')
    return Case(to_graph(model, {port.name for port in model.graph.input}), feeds)


def kind(engine, case):
    """The verdict, on which `check` and a campaign must agree."""
    examined = examine(engine, case).kind
    assert assess(engine, case, evaluate(case), engine.run(case)).kind == examined
    return examined


def has(op):
    return lambda case: any(node.op == op for node in case.graph.all_nodes())


FED = case_of("(int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }", ONE, ZERO)
COMPUTED = case_of("(int32[1] a) => (int32[1] y) { b = Neg(a) y = Div(a, b) }", ZERO)
CONSTANT = case_of("(int32[1] a) => (int32[1] y) <int32[1] b = {0}> { y = Div(a, b) }", ONE)
FOLDED = case_of("(int32[1] a) => (int32[1] y) <int32[1] c = {3}> { b = Sub(c, c) y = Div(a, b) }", ONE)
SMALLEST = case_of("(int32[1] a) => (int32[1] y) <int32[1] b = {-1}> { y = Div(a, b) }", np.int32([-(2**31)]))


@pytest.mark.parametrize(
    ("case", "at_load"),
    [(FED, "error"), (COMPUTED, "error"), (SMALLEST, "error"), (CONSTANT, "rejected"), (FOLDED, "rejected")],
    ids=["fed", "computed", "half-fed", "constant", "folded"],
)
@pytest.mark.parametrize("phase", ["load", "run"])
def test_a_hazard_excuses_an_error_once_the_runtime_can_see_it(engine, refusing, case, at_load, phase):
    refusing(phase, has("Div"))
    assert kind(engine, case) == (at_load if phase == "load" else "rejected")


@pytest.mark.parametrize(
    ("refused", "expected"), [("Div", "rejected"), ("Neg", "rejected"), ("Abs", "error")]
)
def test_a_hazard_excuses_only_the_nodes_that_it_reaches(engine, refusing, refused, expected):
    text = "(int32[1] a, int32[1] b) => (int32[1] y) { p = Abs(a) q = Div(p, b) y = Neg(q) }"
    refusing("run", has(refused))
    assert kind(engine, case_of(text, ONE, ZERO)) == expected


def guarded(dead):
    branches = (
        f"then_branch = t () => (int32[] p) {{ {dead} }}, else_branch = e () => (int32[] q) {{ q = Neg(x) }}"
    )
    condition = "s = Shape(x) d = Gather(s, one) c = Equal(d, one)"
    header = "(int32[1, 3] x) => (int32[1, 3] y) <int64[1] one = {1}, int32[1] zero = {0}>"
    return case_of(f"{header} {{ {condition} y = If(c) <{branches}> }}", np.int32([[1, 2, 3]]))


@pytest.mark.parametrize("phase", ["load", "run"])
@pytest.mark.parametrize("dead", ["p = Squeeze(x, one)", "p = Div(x, zero)"])
def test_a_branch_that_does_not_run_excuses_nothing(engine, refusing, dead, phase):
    refusing(phase, lambda case: case.graph.inputs[0].shape is not None)
    assert kind(engine, guarded(dead)) == "error"


def test_a_branch_that_is_illegal_for_any_shape_may_be_refused_at_load(engine):
    assert kind(engine, guarded("p = Neg(nowhere)")) == "rejected"


def _choice(result, dead, live):
    return (
        f"{result} = If(c) <then_branch = t () => (int32[1] {result}p) {{ {result}p = {dead} }},"
        f" else_branch = e () => (int32[1] {result}q) {{ {live} }}>"
    )


@pytest.mark.parametrize(
    "nodes",
    [
        _choice("y", "Squeeze(x, axis)", "yq = Abs(x)"),
        _choice("z", "Squeeze(x, axis)", "zq = Neg(x)") + " y = Abs(z)",
        _choice("y", "Neg(x)", _choice("yq", "Squeeze(x, axis)", "yqq = Abs(x)")),
    ],
    ids=["in-the-live-branch", "downstream", "nested"],
)
@pytest.mark.parametrize(("refused", "expected"), [("Abs", "error"), ("Squeeze", "rejected")])
def test_a_doubtful_dead_branch_excuses_only_its_own_error(engine, refusing, nodes, refused, expected):
    text = f"(int32[1] x, bool c) => (int32[1] y) <int64[1] axis = {{5}}> {{ {nodes} }}"
    refusing("load", has(refused))
    assert kind(engine, case_of(text, ONE, np.array(False))) == expected


_FUNCTION = '} <domain: "f", opset_import: ["" : 19]> F (x, c, axis) => (y) { '
_DOUBTFUL = _choice("y", "Squeeze(x, axis)", "yq = Abs(x)")
_LOOP = (
    "b (int64 i, bool g, int32[1] s) => (bool g, int32[1] t, int32[1] r) { t = Squeeze(s, axis) r = Neg(s) }"
)
_SCAN = "b (int32[1] s, int32 e) => (int32[1] t) { t = Squeeze(s, axis) }"


@pytest.mark.parametrize(
    "nodes",
    [
        f"y = f.F(x, c, axis) {_FUNCTION} {_DOUBTFUL}",
        f'z, rows = Loop("", c, x) <body = {_LOOP}> y = Abs(z)',
        f"z = Scan(x, none) <num_scan_inputs = 1, body = {_SCAN}> y = Abs(z)",
        _choice("y", "Abs(x)", _choice("yq", "Squeeze(x, axis)", "yqq = Neg(x)")),
    ],
    ids=["function", "loop", "scan", "another-dead-branch"],
)
@pytest.mark.parametrize(("refused", "expected"), [("Abs", "error"), ("Squeeze", "rejected")])
def test_a_doubtful_dead_graph_excuses_only_its_own_error(engine, refusing, nodes, refused, expected):
    constants = "<int64[1] axis = {5}, int32[0] none = {}>"
    text = f"(int32[1] x, bool c) => (int32[] y) {constants} {{ {nodes} }}"
    refusing("load", has(refused))
    assert kind(engine, case_of(text, ONE, np.array(False))) == expected


@pytest.mark.parametrize(("given", "made"), [("float", "float"), ("int32", "float")])
def test_a_body_that_never_runs_may_be_refused_for_the_types_that_it_declares(engine, given, made):
    body = f"b (int64 i, bool g, {given}[1] s) => (bool h, {made}[1] t) {{ h = Identity(g) t = Neg(s) }}"
    text = f'(int32[1] x, bool c) => (int32[1] y) {{ y = Loop("", c, x) <body = {body}> }}'
    assert kind(engine, case_of(text, ONE, np.array(False))) == "rejected"


@pytest.mark.parametrize(("most", "expected"), [(0, "error"), (1, "rejected")])
def test_a_branch_is_dead_in_one_call_of_a_function_and_live_in_another(engine, refusing, most, expected):
    nodes = f"n = Not(c) a = f.F(x, c, axis) y = f.F(a, n, first) {_FUNCTION} {_DOUBTFUL}".replace(
        "[1]", "[]"
    )
    text = (
        f"(int32[1] x, bool c) => (int32[] y) <int64[1] axis = {{5}}, int64[1] first = {{0}}> {{ {nodes} }}"
    )

    def squeezes(case):
        return sum(node.op == "Squeeze" for node in without_calls(case.graph).all_nodes())

    refusing("load", lambda case: squeezes(case) > most)
    assert kind(engine, case_of(text, ONE, np.array(False))) == expected


@pytest.mark.parametrize("phase", ["load", "run"])
@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize(("refused", "expected"), [("Abs", "error"), ("Split", "rejected")])
def test_a_doubtful_form_does_not_excuse_the_rest_of_its_branch(
    engine, refusing, phase, in_function, refused, expected
):
    nodes = _choice("y", "Neg(x)", 'a = Abs(x) yq, "" = Split(a, axis)')
    nodes = f"y = f.F(x, c, axis) {_FUNCTION} {nodes}" if in_function else nodes
    text = f"(int32[1] x, bool c) => (int32[1] y) <int64[2] axis = {{1, 0}}> {{ {nodes} }}"
    refusing(phase, lambda case: has(refused)(case._replace(graph=without_calls(case.graph))))
    assert kind(engine, case_of(text, ONE, np.array(False))) == expected


def test_a_fed_zero_in_a_branch_excuses_no_error_at_load_whatever_other_feeds_would_do(engine, refusing):
    nodes = _choice("y", "Neg(x)", "p = Gather(x, x) yq = Div(p, x)")
    refusing("load", has("Div"))
    case = case_of(f"(int32[1] x, bool c) => (int32[1] y) {{ {nodes} }}", ZERO, np.array(False))
    assert kind(engine, case) == "error"


@pytest.mark.parametrize(("outputs", "expected"), [('"", y', "rejected"), ('y, ""', "error")])
def test_only_an_optional_output_may_have_no_name(engine, refusing, outputs, expected):
    text = f"(float[1] x) => (float[1] y) {{ {outputs} = LayerNormalization(x, x) }}"
    refusing("load")
    assert kind(engine, case_of(text, np.float32([1]))) == expected


@pytest.mark.parametrize(("shape", "expected"), [((1, 2), "error"), ((1, 1, 2), "rejected")])
def test_a_vector_of_zero_points_is_required_to_work_only_for_a_matrix(engine, refusing, shape, expected):
    text = f'(int8[1] a, int8{list(shape)} b, int8[2] z) => (int32[] y) {{ y = MatMulInteger(a, b, "", z) }}'
    refusing("run")
    assert kind(engine, case_of(text, np.int8([1]), np.ones(shape, np.int8), np.int8([1, 2]))) == expected


def test_a_branch_may_not_declare_a_tensor_as_optional(engine):
    branch = "b () => (optional(int32[1]) p) { p = Identity(x) }"
    nodes = f"y = If(c) <then_branch = {branch}, else_branch = {branch}>"
    case = case_of(f"(int32[1] x, bool c) => (optional(int32[1]) y) {{ {nodes} }}", ONE, np.array(False))
    assert kind(engine, case) == "rejected"


@pytest.mark.parametrize(
    ("live", "expected"), [('yq, "" = Split(x, sizes)', "rejected"), ("yq = Div(x, x)", "error")]
)
def test_a_doubtful_form_is_there_at_load_whichever_branch_is_fed(engine, refusing, live, expected):
    nodes = _choice("y", "Neg(x)", live)
    text = f"(int32[1] x, bool c) => (int32[1] y) <int64[2] sizes = {{1, 0}}> {{ {nodes} }}"
    refusing("load")
    assert kind(engine, case_of(text, ZERO, np.array(False))) == expected


class _Rows:
    """Divisions of 1 by each divisor, as one batch."""

    def __init__(self, *divisors):
        self.count, self._divisors = len(divisors), divisors
        self.together = Expected(13)
        quotients = Bounds.exactly(np.int32([[1 // (d or 1)] for d in divisors]))
        self.together.outputs = (quotients.undefined_where(np.array(divisors)[:, None] == 0),)

    def example(self, row) -> Example:
        return div([1], [self._divisors[row]], np.int32)


def test_a_batch_judges_an_error_on_a_defined_run_behind_any_number_of_excused_ones(engine):
    refusal = [Refused("run", f"no luck {row}", False) for row in range(5)]
    batch = Batch(None, [Returned([ONE]), *refusal], (0,) * 6)
    assert dict(judge_batch(engine, _Rows(1, 0, 0, 0, 0, 1), batch))[5].kind == "error"
