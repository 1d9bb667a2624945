"""Variants of one cause in a graph get one id, and neighbouring causes keep theirs."""

import numpy as np
import pytest
from onnxfuzz.triage.causes import Causes

from making import example, lstm, lstm_tensors
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died
from onnxfuzz.native.crash import Crash
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import naming
from onnxfuzz.triage.facts import complaint, dangers_of
from onnxfuzz.triage.investigate import causes, investigate

HAS_THE_BUGS = ("1.32.0",)
F = np.float32


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as engine:
        if engine.version not in HAS_THE_BUGS:
            pytest.skip(f"these bugs are known to be in onnxruntime {HAS_THE_BUGS}")
        yield engine


def finding(engine, made):
    (evidence,) = investigate(engine, made.case, seconds=1e6)
    return evidence.finding


def moved(op, **steering):
    """onnxruntime requantises what it takes for uint8."""
    nodes = [("DequantizeLinear", ("x", "s"), ("d",)), (op, ("d", *steering), ("y",))]
    return example(nodes, {"x": np.int32([[-9, 4]]), "s": F(1), **steering}, ["s", *steering])


def quantised(op, y_scale, **attrs):
    nodes = [("DequantizeLinear", ("x", "s"), ("d",)), (op, ("d",), ("r",), attrs)]
    nodes += [("QuantizeLinear", ("r", "t"), ("y",))]
    tensors = {"x": np.ones((1, 2, 1), np.uint8), "s": F(1), "t": F(y_scale)}
    return example(nodes, tensors, ["s", "t"], opset=19)


def test_any_operator_that_moves_elements_gives_one_id(engine):
    cases = [moved("Transpose"), moved("Squeeze"), moved("Slice", starts=np.int64([0]), ends=np.int64([1]))]
    found = [finding(engine, made) for made in cases]
    assert {one.ops for one in found} == {("DequantizeLinear", "Reshape")}
    assert len({one.id for one in found}) == 1


def test_any_node_that_does_nothing_gives_one_id(engine):
    def after(*node):
        nodes = [
            (node[0], ("x",), ("i",), *node[1:]),
            ("Div", ("one", "y"), ("r",)),
            ("Mul", ("r", "i"), ("z",)),
        ]
        return finding(engine, example(nodes, {"x": F([2]), "y": F([4]), "one": F([1])}, ["one"]))

    assert after("Cast", {"to": 1}).id == after("Identity").id


def test_kernels_that_refuse_the_same_scales_in_other_words_give_one_id(engine):
    cases = [quantised("LeakyRelu", [1, 2]), quantised("GlobalAveragePool", [1, 2])]
    assert len({complaint(examine(engine, made.case).detail) for made in cases}) == 2
    found = [finding(engine, made) for made in cases]
    assert found[0].id == found[1].id
    assert "Sigmoid" in found[1].ops
    assert "with several scales" in found[1].title


def test_two_wrong_values_of_one_fusion_stay_apart(engine):
    per_axis = finding(engine, quantised("Softmax", y_scale=[1, 0.125]))
    floored = finding(engine, quantised("Softmax", y_scale=0.34))
    assert (per_axis.ops, per_axis.optimiser) == (floored.ops, floored.optimiser)
    assert per_axis.id != floored.id

    known, other = Causes(engine), quantised("Softmax", y_scale=0.34)
    known.learn(per_axis)
    assert known.explain(other, examine(engine, other.case)) is None


def test_a_known_error_explains_only_the_same_complaint_of_its_optimiser(engine):
    known = Causes(engine)
    known.learn(finding(engine, quantised("LeakyRelu", y_scale=[1, 2])))
    same = quantised("LeakyRelu", y_scale=[3, 2])
    other = quantised("AveragePool", y_scale=[3, 2], kernel_shape=(1,), dilations=(1,))
    assert known.explain(same, examine(engine, same.case)) is not None
    verdict = examine(engine, other.case)
    assert verdict.kind == "error"
    assert known.explain(other, verdict) is None


def test_two_errors_of_one_fusion_stay_apart(engine):
    dilated = quantised("AveragePool", 1, kernel_shape=(1,), dilations=(1,))
    others = [quantised("AveragePool", scale, kernel_shape=(1,)) for scale in ([1], 1e-3)]
    assert len({finding(engine, made).id for made in (dilated, *others)}) == 3


def test_the_types_of_a_chain_of_casts_are_left_out_of_the_id(engine):
    def chain(to):
        nodes = [("Cast", ("x",), ("t",), {"to": 7}), ("Cast", ("t",), ("y",), {"to": to})]
        return finding(engine, example(nodes, {"x": F([-3007722240])}))

    assert chain(5).id == chain(6).id


def test_a_known_wrong_shape_explains_what_follows_from_it_and_no_other_error(engine):
    fused = [("Div", ("one", "x"), ("r",)), ("Mul", ("r", "y"), ("p",))]
    tensors = {"x": F(2), "y": F(3), "one": F([1])}
    known, cause = Causes(engine), finding(engine, example(fused, tensors, ["one"]))
    known.learn(cause)
    effect = example([*fused, ("Flatten", ("p",), ("z",))], tensors, ["one"])
    assert known.explain(effect, examine(engine, effect.case)).finding is cause

    nodes = [("Identity", ("w",), ("y",)), *fused, ("Flatten", ("p",), ("z",))]
    other = example(nodes, {"x": F([2]), "w": F([3]), "one": F([1])}, ["one"])
    verdict = examine(engine, other.case)
    assert verdict.kind == "error"
    assert known.explain(other, verdict) is None


def test_a_variant_is_learnt_with_the_operator_that_it_had(engine):
    known, seen, unseen = Causes(engine), moved("Squeeze"), moved("Transpose")
    (evidence,) = investigate(engine, seen.case, seconds=1e6)
    known.learn_variant(evidence.finding, evidence.case, seen, examine(engine, seen.case))
    assert known.explain(seen, examine(engine, seen.case)).finding.id == evidence.finding.id
    assert known.explain(unseen, examine(engine, unseen.case)) is None


def test_a_node_that_only_reads_a_result_twice_is_not_named(engine):
    nodes = [("DequantizeLinear", ("w", "s"), ("d",)), ("Mul", ("d", "d"), ("y",))]
    assert finding(engine, example(nodes, {"w": np.int8([66]), "s": F(1)}, ["w"])).title.startswith(
        "DequantizeLinear int8"
    )


def test_twin_nodes_and_casts_are_not_named(engine):
    def normalised(first, x, squared, epsilon):
        nodes = [
            *first,
            ("Pow", (squared, "two"), ("p",)),
            ("ReduceMean", ("p",), ("m",), {"axes": (-1,)}),
            ("Add", ("m", "epsilon"), ("a",)),
            ("Sqrt", ("a",), ("q",)),
            ("Div", (x, "q"), ("n",)),
            ("Mul", ("n", "scale"), ("y",)),
        ]
        tensors = {"x": F([[1]]), "b": F([3]), "two": F(2), "epsilon": epsilon, "scale": F([1])}
        return next(causes(engine, example(nodes, tensors, ["two", "epsilon"]).case, lambda: False)).finding

    twins = [("Sub", ("x", "b"), ("u",)), ("Sub", ("x", "b"), ("v",))]
    assert normalised(twins, "u", "v", F([[[1]]])).id == normalised([], "x", "x", F([[[1]]])).id


def test_a_result_that_a_negative_pad_empties_is_not_needed(engine):
    nodes = [
        ("Transpose", ("x",), ("t",), {"perm": (0, 1, 3, 2)}),
        ("Pad", ("t", "pads", "", "axes"), ("p",)),
        ("Transpose", ("p",), ("y",)),
    ]
    tensors = {"x": np.ones((1, 7, 1, 1), F), "pads": [3, 0, 2, 5, -7, 0], "axes": [0, 1, 2]}
    made = example(nodes, tensors, ["pads", "axes"], opset=18)
    assert "empty tensor" in dangers_of(made)
    assert finding(engine, made).title == "Transpose+Pad: error at run after TransposeOptimizer"


def test_what_only_builds_up_a_large_value_is_left_out_of_the_id():
    def name(tensors, keys, **attrs):
        made = lstm({key: np.full_like(tensors[key], 50) for key in keys}, **attrs)
        return naming.name_of("e", made, Verdict("mismatch", symptom="wrong value"), "", False).id

    short, long = lstm_tensors(), lstm_tensors(steps=9)
    mode = {"activations": ("Sigmoid", "Softplus", "Tanh")}
    assert name(short, "XWR", **mode) == name(long, "XWRB", **mode)
    assert name(short, "XWR") != name(short, "XWRB")


def test_a_mode_that_an_optimisers_bug_needs_is_in_the_id():
    def name(**attrs):
        nodes = [("Transpose", ("x",), ("t",)), ("Resize", ("t", "", "s"), ("y",), attrs)]
        made = example(nodes, {"x": np.ones((2, 2), F), "s": F([1, 2])}, ["s"])
        return naming.name_of("e", made, Verdict("error", symptom="error"), "A+B", True).id

    assert name(cubic_coeff_a=0.5) == name() != name(mode="cubic")


def test_operands_that_only_move_the_heap_are_left_out_of_the_id():
    def name(keys, reason, **sizes):
        made = lstm({key: x for key, x in lstm_tensors(**sizes).items() if key in keys})
        verdict = Verdict(
            "crash", symptom="memory error", outcome=Died(Crash("SIGABRT", "run", reason=reason))
        )
        return naming.name_of("e", made, verdict, "", False).id

    heap = "heap corruption"
    assert name("XWR", heap, hidden=9) == name("XWRB", heap, hidden=9) != name("XWR", heap, width=9)
    assert name("XWR", "stack smashing", hidden=9) != name("XWRB", "stack smashing", hidden=9)


def test_any_reader_that_minds_a_shape_gives_one_id(engine):
    def read_by(op, operand):
        most = np.iinfo(np.int64).max
        tensors = {"start": np.int64(-3), "limit": most, "delta": most, "b": np.int64(operand)}
        nodes = [("Range", ("start", "limit", "delta"), ("r",)), (op, ("r", "b"), ("y",))]
        return finding(engine, example(nodes, tensors, tensors))

    assert read_by("Greater", [1, 1]).id == read_by("Expand", [5, 1, 2]).id


def test_a_quantiser_that_only_turns_int8_into_uint8_is_not_needed(engine):
    nodes = [
        ("QuantizeLinear", ("x", "s", "zero"), ("q",)),
        ("DequantizeLinear", ("q", "s", "zero"), ("d",)),
        ("GlobalAveragePool", ("d",), ("p",)),
        ("QuantizeLinear", ("p", "t"), ("y",)),
    ]
    made = example(nodes, {"x": F([[[1]]]), "s": F(1), "zero": np.int8(3), "t": F(1e-3)}, ["s", "zero", "t"])
    assert finding(engine, made).id == finding(engine, quantised("GlobalAveragePool", 1e-3)).id


def test_a_shared_operand_is_named_but_not_its_roles():
    def name(*inputs):
        node = ("BatchNormalization", inputs, ("y",))
        made = example([node], dict.fromkeys(inputs, F([1])), ["v"])
        return naming.name_of("e", made, Verdict("mismatch", symptom="wrong value"), "", False).id

    assert name(*"xvbmv") == name(*"xsvmv") != name(*"xsbmv")


def test_a_complaint_leaves_out_operators_and_nothing_else():
    assert complaint("input (c9) of operator (QLinearLeakyRelu) is invalid") == "input of operator is invalid"
    assert complaint("Padding of Conv is negative") == "Padding of is negative"


def test_a_second_cause_is_minimised_unless_it_is_explained(engine):
    nodes = [("DequantizeLinear", ("x", "s"), ("d",)), ("Squeeze", ("d",), ("y",))]
    nodes += [("Div", ("one", "a"), ("r",)), ("Mul", ("r", "b"), ("z",))]
    tensors = {"x": np.int32([[-9, 4]]), "s": F(1), "one": F([1]), "a": F(2), "b": F(3)}
    case = example(nodes, tensors, ["s", "one"], ["z", "y"]).case
    assert len(list(causes(engine, case, lambda: False, explained=lambda *_: False))) == 2
    assert len(list(causes(engine, case, lambda: False, explained=lambda *_: True))) == 1


def test_a_stored_cause_is_only_named(engine):
    (brief,) = causes(engine, moved("Squeeze").case, lambda: False, stored=lambda finding_id: True)
    whole = finding(engine, moved("Squeeze"))
    assert brief.finding.id == whole.id
    assert whole.matters
    assert not brief.finding.matters
