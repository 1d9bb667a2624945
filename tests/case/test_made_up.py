"""Made-up inputs fit the graph, so that the runtime takes them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from onnxfuzz.case.reading import read_cases

OPSETS = '<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>'
ATTEND = "y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>"
CACHES = "float[n, h, old, d] pk, float[n, h, old, d] pv"


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.fixture
def accepted(tmp_path):
    """The inputs that are made up for a model, by name, once onnxruntime has run it on them."""

    def make(inputs, nodes, **constants):
        proto = onnx.parser.parse_model(f"{OPSETS} g ({inputs}) => (float[] y) {{ {nodes} }}")
        proto.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
        onnx.save(proto, tmp_path / "m.onnx")
        feeds = dict(
            zip(
                (x.name for x in proto.graph.input),
                read_cases(tmp_path / "m.onnx")[0].case.feeds,
                strict=True,
            )
        )
        onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)
        return feeds

    return make


def test_a_cache_fits_the_heads_and_the_constant_lengths(accepted):
    feeds = accepted(
        f"float[n, s, 64] q, float[n, s, 32] k, float[n, s, 32] v, {CACHES}",
        f"{ATTEND}(q, k, v, pk, pv, lens, total)",
        lens=np.int32([3, 3, 3]),
        total=np.array(4, np.int32),
    )
    assert feeds["pk"].shape == feeds["pv"].shape == (3, 2, 3, 16)


def test_fed_lengths_count_the_cache_and_the_new_token(accepted):
    feeds = accepted(
        f"int64[n, s] input_ids, {CACHES}, int32[n] lens, int32 total",
        "e = Gather(table, input_ids) x = com.microsoft.Gelu(e) p = MatMul(x, w) "
        f'{ATTEND}(p, "", "", pk, pv, lens, total)',
        table=ones(50, 8),
        w=ones(8, 8 * 24),
    )
    assert feeds["pk"].shape == (2, 2, 16, 24)
    assert (feeds["lens"].tolist(), feeds["total"]) == ([16, 16], 17)


def test_a_decoder_of_standard_operators_gets_a_cache_a_mask_and_positions(accepted):
    feeds = accepted(
        "int64[?, ?] input_ids, int64[?, ?] position_ids, int64[?, ?] attention_mask, "
        "float[?, ?, ?, ?] past_key",
        """e = Gather(table, input_ids) p = Gather(table, position_ids) x = Add(e, p)
        split = Reshape(x, heads) k = Transpose<perm=[0, 2, 1, 3]>(split) keys = Concat<axis=2>(past_key, k)
        scores = ReduceSum<keepdims=0>(keys, axes) m = Cast<to=1>(attention_mask) y = Mul(scores, m)""",
        table=ones(50, 15),
        heads=np.int64([0, 0, 3, 5]),
        axes=np.int64([1, 3]),
    )
    assert feeds["past_key"].shape == (2, 3, 16, 5)
    assert feeds["attention_mask"].tolist() == [[1] * 17] * 2
    assert feeds["position_ids"].tolist() == [[16]] * 2


@pytest.mark.parametrize(
    ("node", "weights", "shape"),
    [
        ("MatMul", (7, 3), (2, 7)),
        ("Gemm<transB=1>", (3, 7), (2, 7)),
        ("Add", (1, 7), (2, 7)),
        ("LayerNormalization", (7,), (2, 7)),
        ("Concat<axis=1>", (5, 3), (5, 2)),
    ],
)
def test_a_free_size_is_the_one_that_the_weights_demand(accepted, node, weights, shape):
    assert accepted("float[a, b] x", f"y = {node}(x, w)", w=ones(*weights))["x"].shape == shape


def test_a_recurrent_layer_gets_its_states_and_full_lengths(accepted):
    feeds = accepted(
        "float[seq, n, i] x, int32[n] lens, float[?, n, ?] h",
        'y = RNN<hidden_size=3>(x, w, r, "", lens, h)',
        w=ones(1, 3, 5),
        r=ones(1, 3, 3),
    )
    assert (feeds["x"].shape, feeds["h"].shape, feeds["lens"].tolist()) == ((16, 2, 5), (1, 2, 3), [16, 16])


def test_fused_embeddings_get_ids_within_each_table(accepted):
    feeds = accepted(
        "int32[n, seq] a, int32[n, seq] b, int32[n, seq] c, int32[n, seq] d",
        "y, index = com.microsoft.EmbedLayerNormalization(a, b, words, places, kinds, g, g, c, d)",
        words=ones(90, 4),
        places=ones(20, 4),
        kinds=ones(1, 4),
        g=ones(4),
    )
    assert feeds["a"].max() > 45 and not feeds["b"].any() and feeds["c"].all()
    assert feeds["d"].tolist() == [list(range(16))] * 2
