from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from onnxfuzz.campaign.targets import operator_keys
from onnxfuzz.case import codec
from onnxfuzz.case import tflite_ops as ops
from onnxfuzz.case.model import Case, Graph, Node, Options, Port
from onnxfuzz.case.tflite import read_tflite
from onnxfuzz.case.tflite_writer import write_tflite
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.editor import Example
from onnxfuzz.generate.graphs import fresh_graph
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.errors import CannotJudge
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import examine
from onnxfuzz.triage.reducers.sizes import smaller_shapes

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
flatbuffers = pytest.importorskip("flatbuffers")

BUGGY_RELEASES = ("2.4.1",)
CONFIGURATIONS = (Options(), Options(disabled=("XNNPACK",)), Options(optimise=False))


@pytest.fixture(scope="module")
def engine():
    with Engine("litert") as engine:
        yield engine


def binary(op, dtype, a, b, **attrs):
    a, b = np.array(a, dtype), np.array(b, dtype)
    node = Node(op, ("a", "b"), ("y",), attrs, ops.DOMAIN if op == ops.DIV else "")
    graph = Graph((node,), (Port("a", a.dtype, a.shape),), {"b": b}, (Port("y", a.dtype, a.shape),), 14)
    return Case(graph, (a,))


def drawn(engine, names, count, dtypes=()):
    source = Source(3, operator_keys(names), engine.support, dtypes=dtypes)
    with np.errstate(all="ignore"):
        cases = []
        while len(cases) < count:
            try:
                cases.append(fresh_graph(source).case)
            except CannotJudge:
                continue
    return cases


def features(case):
    (node,), tensors = case.graph.nodes, case.tensors()
    given = {name: tensors[value] for name, value in ops.in_use(node.op, node.inputs).items()}
    return node.attrs, given


def meets_a_litert_bug(case):
    """An activation that is skipped, a state taken from the wrong row, or an overrun of scratch memory."""
    attrs, given = features(case)
    shapes = [value.shape for name, value in given.items() if name.endswith("recurrent_to_output")]
    return (
        attrs.get("activation") == "NONE"
        or (attrs.get("merge_outputs") and not attrs.get("time_major", 1))
        or shapes[0][1] > shapes[0][0]
    )


def test_every_lstm_feature_agrees(engine):
    agreed = Counter()
    for case in drawn(engine, list(ops.SIDES), 350):
        if not meets_a_litert_bug(case):
            verdict = examine(engine, case)
            assert not verdict.is_finding, verdict.detail
            attrs, given = features(case)
            if verdict.kind == "ok":
                agreed.update([*attrs, *given])
                agreed["coupled"] += not any(name.endswith("input_bias") for name in given)
    everything = {
        *ops.LSTM_DEFAULTS,
        *ops.OPERANDS[ops.LSTM],
        *ops.OPERANDS[ops.BIDIRECTIONAL_LSTM],
        "coupled",
    }
    assert {name for name in everything if agreed[name] < 2} == set()


def test_float_and_int32_div_agree_with_every_set_of_kernels(engine):
    verdicts = Counter()
    for index, case in enumerate(drawn(engine, [ops.DIV, "Div"], 450, ("float32", "int32"))):
        if not evaluate(case).undefined:
            verdict = examine(engine, case._replace(options=CONFIGURATIONS[index % 3]))
            assert not verdict.is_finding, verdict.detail
            verdicts[verdict.kind] += 1
    assert verdicts["ok"] > 350


def test_the_options_choose_the_kernels(engine):
    case = binary(ops.DIV, "float32", [1], [0])
    results = [engine.run(case._replace(options=options)).outputs[0][0] for options in CONFIGURATIONS]
    assert results == [np.inf, np.finfo(np.float32).max, np.finfo(np.float32).max]
    assert set(CONFIGURATIONS) <= {case.options for case in drawn(engine, [ops.DIV], 40)}
    with Engine("litert:builtin") as fixed:
        assert fixed.run(case).outputs[0][0] == results[1]
    with pytest.raises(BadInput, match="litert:reference"):
        Engine("litert:gpu")


def test_quantised_div(engine):
    grids = {"a_scale": 0.5, "a_zero_point": 128, "b_zero_point": 4, "y_scale": 0.25, "y_zero_point": 10}
    assert engine.run(binary(ops.DIV, "uint8", [140, 120], [0, 6], **grids)).outputs[0].tolist() == [4, 2]
    assert examine(engine, binary(ops.DIV, "uint8", [140], [4], **grids)).kind == "rejected"
    if engine.version in BUGGY_RELEASES:
        assert examine(engine, binary(ops.DIV, "int8", [1], [127])).kind == "mismatch"


def test_onnx_is_lowered_only_where_it_means_the_same(engine):
    assert engine.run(binary("Div", "int32", [-7, 7], [2, 2])).outputs[0].tolist() == [-3, 3]
    assert engine.run(binary("Mod", "int64", [-7, 7], [2, -2])).outputs[0].tolist() == [1, -1]
    if engine.version in BUGGY_RELEASES:
        assert examine(engine, binary("Mod", "int32", [-(2**31)], [-1])).kind == "div-signal"
    assert engine.run(binary("Div", "float32", [], [])).outputs[0].shape == (0,)
    for case in (
        binary("Div", "int8", [7], [2]),
        binary("Mod", "int32", [7], [2], fmod=1),
        binary("Add", "float32", [1], [1]),
    ):
        assert engine.run(case).unsupported


def test_a_float_division_that_it_ran_is_judged(engine):
    for case in binary("Div", "float32", [1], [0]), binary("Div", "float32", [1e-39], [1]):
        assert examine(engine, case).kind in ("ok", "mismatch")
    assert not engine.support.allows("Div", "float32")


def test_files_read_back_and_reproducers_agree(engine):
    cases = drawn(engine, [ops.DIV, *ops.SIDES], 90)
    cases = [case for case in cases if case.graph.ops == [ops.DIV] or not meets_a_litert_bug(case)]
    cases = [case for case in cases if not getattr(engine.run(case), "unsupported", False)]
    assert any(isinstance(size, str) for case in cases for port in case.graph.inputs for size in port.shape)
    for index, case in enumerate(case for case in cases if not evaluate(case).undefined):
        case = case._replace(options=Options(runs=1 + index % 2))
        model = write_tflite(case.graph)
        read = codec.decode(codec.encode(case._replace(graph=read_tflite(model))))
        assert read.graph.ops == case.graph.ops
        for one, other in zip(evaluate(case).outputs, evaluate(read).outputs, strict=True):
            np.testing.assert_array_equal(one.lo, other.lo)
        scope = {
            "model": model,
            "feeds": dict(zip((p.name for p in case.graph.inputs), case.feeds, strict=True)),
        }
        exec("\n".join(engine.adapter.reproducer(case)), scope)
        for one, other in zip(engine.run(case).outputs, scope["outputs"], strict=True):
            np.testing.assert_array_equal(one, other)


def rewritten(case, change):
    """The case's file after a trip through the wheel's own schema classes."""
    model = schema.ModelT.InitFromPackedBuf(write_tflite(case.graph))
    change(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def as_add(model):
    model.operatorCodes[0].builtinCode = model.operatorCodes[0].deprecatedBuiltinCode = (
        schema.BuiltinOperator.ADD
    )
    model.subgraphs[0].operators[0].builtinOptionsType = schema.BuiltinOptions.NONE
    model.subgraphs[0].operators[0].builtinOptions = None


def test_a_file_with_other_operators_runs_as_it_stands(engine):
    case = binary(ops.DIV, "int32", [7], [2])
    other = codec.decode(codec.encode(case._replace(graph=read_tflite(rewritten(case, as_add)))))
    assert other.graph.ops == [ops.MODEL]
    outcome = engine.run(other)
    assert isinstance(outcome, Returned) and outcome.outputs[0].tolist() == [9]
    assert examine(engine, other).kind == "unchecked"
    assert engine.run(Case(replace(other.graph, inputs=(), constants={"a": case.feeds[0]}), ())).unsupported


def test_tensors_without_names_stay_apart():
    def unname(model):
        for tensor in model.subgraphs[0].tensors:
            tensor.name = "same"

    case = binary(ops.DIV, "int32", [7], [2])
    assert evaluate(case._replace(graph=read_tflite(rewritten(case, unname)))).outputs[0].lo.tolist() == [3]


def test_damaged_files_are_bad_input():
    model = write_tflite(binary(ops.DIV, "int8", [1, 2], [3], a_scale=0.5).graph)
    with pytest.raises(BadInput, match="cut short"):
        read_tflite(model[:200])
    random, refused = np.random.default_rng(0), 0
    for _ in range(600):
        data = bytearray(model)
        data[random.integers(len(data))] = random.integers(256)
        try:
            read_tflite(bytes(data))
        except BadInput:
            refused += 1
    assert refused > 20


def test_sizes_that_must_be_equal_shrink_together():
    cell = {
        name: (6, 3) if "input_to" in name else (6, 6) if "recurrent" in name else (6,)
        for name in ops.REQUIRED
    }
    shapes = {name: cell[name] for name in ops.OPERANDS[ops.LSTM] if name in cell} | {"input": (1, 1, 3)}
    inputs = tuple(name if name in shapes else "" for name in ops.OPERANDS[ops.LSTM])
    constants = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    node, y = Node(ops.LSTM, inputs, ("y",), {}, ops.DOMAIN), Port("y", np.dtype(np.float32), (1, 1, 6))
    case = Case(Graph((node,), (), constants, (y,), 14), ())
    smaller = [editor.seal().expected.outputs for _, editor in smaller_shapes(Example(case, evaluate(case)))]
    assert (1, 1, 1) in [outputs[0].shape for outputs in smaller if outputs]
