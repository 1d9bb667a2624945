from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.kernels.dtypes import BFLOAT16, SMALL_FLOATS, SMALL_INTEGERS
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.privacy.disguise import disguised
from onnxfuzz.privacy.redraw import Redrawer
from support.marks import NAME, Marks

REAL = np.float32([0.7312345, -1.9182736, 0.0456789, 2.7364512])
WHOLE = np.int64([71234567, 19182736, 45678912, 27364512])
MARKS = Marks(REAL, WHOLE)
FLOATS, INTS = (", ".join(map(str, x)) for x in (REAL, WHOLE))
NEW = Redrawer(b"secret")


def case_of(text, *feeds, **constants):
    """In `text`, @ stands for the marked name, and # for the sign of a reference to an attribute."""
    head = '<ir_version: 9, opset_import: ["": 19, "ai.onnx.ml": 3, "@": 1]>'
    model = onnx.parser.parse_model((head + text).replace("@", NAME).replace("#", "@"))
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), k) for k, x in constants.items())
    return Case(to_graph(model, {port.name for port in model.graph.input}), feeds)


ONES = np.ones(4, "f4")
ROW = "@ (float[@n] @x) => (float[@n] @y)"
CASES = {
    "constant": case_of(f"{ROW} {{ c = Constant<value=float[4] {{{FLOATS}}}>() @y = Add(@x, c) }}", ONES),
    "list": case_of(f"{ROW} {{ c = Constant<value_floats=[{FLOATS}]>() @y = Add(@x, c) }}", ONES),
    "scalar": case_of(f"{ROW} {{ c = Constant<value_float={REAL[0]!s}>() @y = Add(@x, c) }}", ONES),
    "branch": case_of(
        f"""{ROW} {{ @y = If(go) <then_branch = @a () => (float[4] @t) <float[4] @w = {{{FLOATS}}}>
        {{ @t = Add(@x, @w) }}, else_branch = @b () => (float[4] @e) {{ @e = Neg(@x) }}> }}""",
        ONES,
        go=True,
    ),
    "function": case_of(
        f"""{ROW} {{ @y = @.@F<@w=[{FLOATS}]>(@x) }} <domain: "@", opset_import: ["": 19]>
        @F <@w> (@a) => (@b) {{ c = Constant<value_floats: floats = #@w>() @b = Add(@a, c) }}""",
        ONES,
    ),
    "scale": case_of("@ (float[4] x) => (uint8[4] y) { y = QuantizeLinear(x, s) }", ONES, s=REAL[0]),
    "integers": case_of("@ (int64[4] x) => (int64[4] y) { y = Add(x, w) }", WHOLE, w=WHOLE[::-1]),
    "linear": case_of(
        f"""@ (float[1,4] x) => (float[1,1] y)
        {{ y = ai.onnx.ml.LinearRegressor<coefficients=[{FLOATS}]>(x) }}""",
        ONES[None],
    ),
    "tree": case_of(
        f"""@ (float[1,4] x) => (float[1,1] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1,
        nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[3,0,0], nodes_truenodeids=[1,0,0],
        nodes_falsenodeids=[2,0,0], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"],
        nodes_values=[{REAL[0]!s},0.0,0.0], target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0],
        target_weights=[{REAL[1]!s},{REAL[2]!s}]>(x) }}""",
        ONES[None],
    ),
    "vocabulary": case_of(
        f"""@ (string[1] x) => (int64[1] y) {{ y = ai.onnx.ml.CategoryMapper<default_string="@",
        cats_strings=["@a", "@b", "@c", "@d"], cats_int64s=[{INTS}]>(x) }}""",
        np.array([f"{NAME}b"], object),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_disguise_is_valid_and_holds_no_mark(name):
    real = CASES[name]
    fake = disguised(real)
    assert MARKS.in_bytes(codec.encode(real))
    assert not MARKS.in_bytes(codec.encode(fake))
    assert not MARKS.in_bytes(repr([node.attrs for node in fake.graph.all_nodes()]).encode())
    assert [y.shape for y in evaluate(fake).outputs] == [y.shape for y in evaluate(real).outputs]
    assert codec.encode(disguised(real)) == codec.encode(fake)


def test_a_string_is_still_in_its_vocabulary():
    fake = disguised(CASES["vocabulary"])
    assert fake.graph.nodes[0].attrs["cats_strings"].index(fake.feeds[0][0]) == 1


def test_a_sparse_constant_is_left_out():
    sparse = helper.make_sparse_tensor(*map(numpy_helper.from_array, (REAL, np.arange(4))), [4])
    node = helper.make_node("Constant", [], ["y"], sparse_value=sparse)
    model = helper.make_model(helper.make_graph([node], "g", [], [], sparse_initializer=[sparse]))
    assert not MARKS.in_bytes(codec.encode(disguised(Case(to_graph(model, set()), ()))))


def test_sizes_stay_and_token_ids_do_not():
    ids = np.int64([901, 77, 512, 333, 640, 999])
    real = case_of(
        """g (int64[6] ids) => (float[3,10] y)
        { e = Gather(table, ids) s = Concat<axis=0>(rows, columns) y = Reshape(e, s) }""",
        ids,
        table=np.ones((1000, 5), "f4"),
        rows=[3],
        columns=[10],
    )
    fake = disguised(real)
    assert evaluate(fake).outputs[0].shape == (3, 10)
    assert np.isin(fake.feeds[0], ids).sum() <= 1


def test_new_values_have_the_range_but_not_the_extremes():
    real = np.random.default_rng(0).normal(0, 0.02, 4096).astype("f4")
    new = NEW.tensor(real)
    assert new.min() != real.min() and new.max() != real.max()
    assert 0.8 < new.std() / real.std() < 1.25
    assert abs(np.corrcoef(new, real)[0, 1]) < 0.05


@pytest.mark.parametrize(
    "dtype", ["f2", "f8", "i1", "u8", "c8", BFLOAT16, *SMALL_FLOATS, *SMALL_INTEGERS], ids=str
)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_type_and_shape_is_kept(dtype, shape):
    new = NEW.tensor(np.full(shape, 1.5).astype(dtype))
    assert (new.dtype, new.shape) == (np.dtype(dtype), shape)


def test_special_values_are_kept():
    assert sorted(NEW.tensor(np.int32([-(2**31), -1, 0]))) == [-(2**31), -1, 0]
    assert sorted(map(str, NEW.tensor(np.float32([np.nan, -np.inf, 0])))) == ["-inf", "0.0", "nan"]


def test_nearly_every_valid_case_that_ships_stays_valid():
    cases = [codec.decode(path.read_bytes()) for path in Path(codec.__file__).parents[1].rglob("*.onnx")]
    valid = [not evaluate(disguised(case)).invalid for case in cases if not evaluate(case).invalid]
    assert len(valid) > 100 and np.mean(valid) > 0.98
