"""Where a form may be refused or a result is left open, a real error at that place is still reported."""

import numpy as np
import pytest

from onnxfuzz.case.model import Graph, Node, Port
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.oracle.outcomes import judge
from support.examples import example

f32, i8, i64, NAN, INF = np.float32, np.int8, np.int64, np.nan, np.inf
REFUSED = Refused("load", "no luck", False)
PAIR, ONE, ZERO = f32([[[[1, 2]]]]), f32([[1]]), f32([[0]])


def node(key, *operands, outputs=("y",), opset=23, **attrs):
    names = tuple("" if x is None else f"x{position}" for position, x in enumerate(operands))
    tensors = {name: x for name, x in zip(names, operands, strict=True) if name}
    domain, _, op = key.rpartition(".")
    return example([Node(op, names, outputs, attrs, domain)], tensors, opset=opset)


def kinds(case, *results):
    return [judge(*case, Returned([np.asarray(y, case.expected.outputs[0].dtype)])).kind for y in results]


def rotary(heads):
    return node("RotaryEmbedding", PAIR, ZERO[None], ONE[None], num_heads=heads)


def vendors_rotary(heads):
    return node("com.microsoft.RotaryEmbedding", PAIR, i64([0]), ZERO, ONE, num_heads=heads)


def skip_norm(epsilon):
    x = f32([[[-1, 1]]])
    return node("com.microsoft.SkipLayerNormalization", x, x, f32([1, 1]), epsilon=epsilon)


def integer_product(shape):
    return node("MatMulInteger", i8([[2]]), np.full(shape, 5, i8), None, i8([1, 2]))


def split(outputs):
    return node("Split", f32([1, 2]), i64([1, 1]), outputs=outputs)


@pytest.mark.parametrize(
    ("doubtful", "plain", "right", "wrong"),
    [
        (rotary(-1), rotary(1), [[[[-2, 1]]]], [[[[2, 1]]]]),
        (vendors_rotary(-1), vendors_rotary(0), [[[[-2, 1]]]], [[[[2, 1]]]]),
        (vendors_rotary(5), vendors_rotary(1), [[[[-2, 1]]]], [[[[2, 1]]]]),
        (skip_norm(-3.0), skip_norm(0.0), [[[-2, 2]]], [[[-1, 1]]]),
        (integer_product((1, 1, 2)), integer_product((1, 2)), [[[8, 6]]], [[[8, 8]]]),
        (split(("", "y")), split(("z", "y")), [2], [1]),
    ],
    ids=["rotary", "vendor-rotary", "other heads", "epsilon", "zero-points", "unnamed-output"],
)
def test_a_doubtful_form_may_be_refused_but_not_answered_wrongly(doubtful, plain, right, wrong):
    assert [judge(*case, REFUSED).kind for case in (doubtful, plain)] == ["rejected", "error"]
    assert kinds(doubtful, right, wrong) == ["ok", "mismatch"]


def test_only_a_limit_with_more_axes_than_the_input_leaves_the_shape_of_a_clip_open():
    wider = node("Clip", f32(1), f32([2]))
    assert [judge(*wider, Returned([y])).kind for y in (np.array(2, f32), f32([2]))] == ["unchecked"] * 2
    assert kinds(node("Clip", f32([1]), f32([2])), [2], [1], [[2]]) == ["ok", "mismatch", "mismatch"]
    assert kinds(node("Clip", f32(1), f32(2)), 2, 1, [2]) == ["ok", "mismatch", "mismatch"]


@pytest.mark.parametrize(("inputs", "expected"), [(("n",), "rejected"), (("n", ""), "error")])
def test_a_loop_needs_a_place_for_its_condition_and_no_more(inputs, expected):
    step, going = Port("i", np.dtype(i64), ()), Port("g", np.dtype(bool), ())
    body = Graph((Node("Neg", ("i",), ("r",), {}),), (step, going), {}, (going, step._replace(name="r")), 17)
    case = example([("Loop", inputs, ("y",), {"body": body})], {"n": i64(2)})
    assert judge(*case, REFUSED).kind == expected


def cubic(coefficient):
    return node("Resize", f32([0, 1]), None, None, i64([1]), mode="cubic", cubic_coeff_a=coefficient)


def test_a_cubic_that_overflows_leaves_only_the_values_open():
    assert kinds(cubic(3e38), [NAN], [0, 0]) == ["unchecked", "mismatch"]
    assert judge(*cubic(3e38), REFUSED).kind == "error"
    assert kinds(cubic(-0.75), [0.5], [0.501]) == ["ok", "mismatch"]


def test_a_region_with_thousands_of_samples_is_judged():
    case = node(
        "RoiAlign", np.full((1, 1, 2, 2), 3, f32), f32([[0.5, 0.5, 1.5, 1.5]]), i64([0]), sampling_ratio=50
    )
    assert kinds(case, [[[[3]]]], [[[[3.01]]]]) == ["ok", "mismatch"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_product_that_overflows_in_some_order_is_nan_only_if_it_can_underflow_too(sign):
    case = node("ReduceProd", f32([1e30, sign * 1e-30, 1e30]), keepdims=0)
    assert "mismatch" not in kinds(case, sign * 1e30, sign * INF)
    assert set(kinds(case, NAN, 0, -sign * INF, sign * 0.999e30)) == {"mismatch"}
    for small in (0, 1e-30):
        assert kinds(node("ReduceProd", f32([1e30, 1e30, 1e-30, small]), keepdims=0), NAN) == ["unchecked"]


def linear(transform, labels=(0, 1)):
    attrs = {"coefficients": (1.0,), "intercepts": (1.0,), "classlabels_ints": labels}
    return node("ai.onnx.ml.LinearClassifier", ONE, outputs=("y", "z"), post_transform=transform, **attrs)


def test_a_classifier_with_one_class_may_be_refused_but_not_answered_wrongly():
    lone = linear("NONE", labels=(7,))
    assert [judge(*case, REFUSED).kind for case in (lone, linear("NONE"))] == ["rejected", "error"]
    assert [judge(*lone, Returned([i64([7]), f32([[z]])])).kind for z in (2, 2.01)] == ["ok", "mismatch"]


def tree(transform):
    names = "treeids nodeids featureids truenodeids falsenodeids"
    attrs = {f"nodes_{name}": (0,) for name in names.split()} | {"nodes_modes": ("LEAF",)}
    attrs |= {f"class_{name}": (0, 0) for name in ("treeids", "nodeids", "ids")}
    attrs |= {"nodes_values": (0.0,), "class_weights": (3.0, -1.0), "classlabels_int64s": (0, 1)}
    key = "ai.onnx.ml.TreeEnsembleClassifier"
    return node(key, ONE, outputs=("y", "z"), opset=17, post_transform=transform, **attrs)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("classifier", [linear, tree])
def test_one_finite_score_gives_two_finite_ones(classifier, transform):
    def fails(first):
        return judge(*classifier(transform), Returned([i64([1]), f32([[first, 2]])])).is_finding

    assert not any(map(fails, (-2, -1, 0, 0.018)))
    assert all(map(fails, (NAN, INF, 2.1)))
