"""Each pool that ONNX has a name for is that node, and the rest are right or refused."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import sampling
from tests.support.operators import OPERATORS, RECORD_OF
from tests.to_onnx.runtime import RUNTIMES, check, export, onnx, operators, run

AXES, BATCH, ALL = (1, 2), [{0: "b"}], [{0: "b", 1: "h", 2: "w"}]
X = sampling.distinct(sampling.generator("x"), (2, 9, 10, 16))
TIES = sampling.ties(sampling.generator("ties"), X.shape, "float32")
UNEVEN = {"kernel_size": 3, "stride": 2, "padding": [(1, 0), (1, 2)], "axes": AXES}
CEILED = UNEVEN | {"ceil_mode": True}
DROPPED = {"kernel_size": (2, 3), "stride": 2, "padding": 1, "axes": AXES, "ceil_mode": True}
BOXES = np.float32([[0, 1, 2, 7.5, 6], [1, -3, 0.25, 20, 4], [1, 6, 1, 2, 5], [0, 3, 3, 3, 3]])


def unpooled(x, **options):
    values, indices = jaxpool.max_pool(x, return_indices=True, **options)
    shared = {key: options[key] for key in ("axes", "index_axes") if key in options}
    return jaxpool.max_unpool(values, indices, output_size=x.shape[1:3], **shared)


@pytest.mark.parametrize("opset", [19, 23])
@pytest.mark.parametrize(
    ("node", "function"),
    [
        ("MaxPool", partial(jaxpool.max_pool, **CEILED)),
        ("MaxPool", partial(jaxpool.max_pool, **DROPPED, dilation=(1, 2))),
        ("MaxPool", partial(jaxpool.flax.max_pool, window_shape=(2, 3), padding="SAME")),
        ("MaxPool", partial(jaxpool.adaptive_max_pool, output_size=(3, 1), axes=AXES)),
        ("AveragePool", partial(jaxpool.avg_pool, **UNEVEN)),
        ("AveragePool", partial(jaxpool.avg_pool, **DROPPED, count_include_pad=False)),
        ("AveragePool", partial(jaxpool.avg_pool, **UNEVEN, dilation=2)),
        ("LpPool", partial(jaxpool.lp_pool, **CEILED, p=3)),
        ("GlobalAveragePool", partial(jaxpool.adaptive_avg_pool, output_size=1, axes=AXES)),
        ("GlobalMaxPool", partial(jaxpool.max_pool, kernel_size=None, axes=AXES)),
    ],
)
def test_a_pool_is_one_node_between_two_transposes(node, function, opset):
    assert operators(check(function, X, symbols=BATCH, opset=opset)) == {node: 1, "Transpose": 2}


def test_channels_first_needs_no_transposes():
    model = check(partial(jaxpool.max_pool2d, kernel_size=2, ceil_mode=True), X, symbols=BATCH)
    assert operators(model) == {"MaxPool": 1}


@pytest.mark.parametrize(("opset", "node"), [(21, "GlobalLpPool"), (23, "LpPool")])
def test_a_global_norm_takes_the_node_that_the_runtime_has(opset, node):
    function = partial(jaxpool.lp_pool, kernel_size=None, axes=AXES, p=2)
    assert operators(check(function, X, symbols=BATCH, opset=opset))[node] == 1


@pytest.mark.parametrize("index_axes", [None, (2, 1), (1, 2, 3), (0, 3, 1, 2)])
def test_indices_and_unpooling(index_axes):
    options = CEILED | {"index_axes": index_axes}

    def function(x):
        return jaxpool.max_pool(x, return_indices=True, **options), unpooled(x, **options)

    nodes = operators(check(function, TIES, symbols=BATCH))
    assert nodes["MaxUnpool"] == 1
    assert nodes["MaxPool"] in (1, 2)  # jax2onnx may merge the two


@pytest.mark.parametrize(
    "function",
    [
        partial(jaxpool.flax.max_pool, window_shape=(2, 2), strides=(2, 2)),
        partial(jaxpool.flax.avg_pool, window_shape=(3, 3), strides=(2, 2), padding="SAME"),
        partial(jaxpool.min_pool, **DROPPED, return_indices=True, boundary="reflect"),
        partial(jaxpool.avg_pool, **CEILED),
        partial(jaxpool.global_max_pool, axes=AXES, return_indices=True),
        partial(jaxpool.global_avg_pool, axes=AXES),
        partial(jaxpool.sum_pool, **CEILED | {"kernel_size": (5, 4), "stride": (2, 4)}),
        partial(jaxpool.adaptive_avg_pool, output_size=(4, 12), axes=AXES),
        partial(jaxpool.adaptive_max_pool, output_size=3, axes=AXES, return_indices=True),
        partial(unpooled, **CEILED),
    ],
)
def test_pooled_axes_may_be_symbolic(function):
    check(function, TIES, symbols=ALL)


WIDE = {"kernel_size": 2, "stride": 1, "padding": 3, "axes": AXES}


@pytest.mark.parametrize("opset", [17, 23])
@pytest.mark.parametrize(
    "function",
    [
        partial(jaxpool.max_pool, **WIDE, return_indices=True),
        partial(jaxpool.min_pool, **WIDE, empty_value=7),
        partial(jaxpool.max_pool, kernel_size=3, stride=1, padding="SAME", axes=AXES, dilation=4),
        partial(jaxpool.max_pool, kernel_size=2, axes=(0, 1, 2, 3), return_indices=True),
        lambda x: jaxpool.avg_pool(x, 2, 1, 3, axes=(2, 3)),
        lambda x: jaxpool.avg_pool(x, 2, 1, 3, axes=(2, 3), boundary="constant"),
        lambda x: jaxpool.avg_pool(x, **DROPPED, where=x > 0, dilation=2),
        partial(jaxpool.avg_pool, **DROPPED),
        partial(jaxpool.avg_pool, **CEILED, divisor_override=-3),
        partial(unpooled, **WIDE),
        lambda x: jaxpool.lp_pool(x * 1e3, **CEILED, p=20),
        partial(jaxpool.lp_pool, **CEILED, p=1.5),
        partial(jaxpool.lp_pool, **WIDE, p=math.inf),
        lambda x: jaxpool.lp_pool1d(x, 2, 3, ceil_mode=True),
        lambda x: jaxpool.lp_pool1d(x, 1, 3, ceil_mode=True),
        lambda x: jaxpool.std_pool(x + 1e6, **CEILED),
        lambda x: jaxpool.sum_pool(x.astype(jnp.int32) + 2**30, **CEILED),
        lambda x: jaxpool.max_pool(x.astype(jnp.int32) + 2**30, **WIDE, return_indices=True),
        lambda x: jaxpool.sum_pool(x, 7, 1, 3, axes=AXES).astype(jnp.int32),
        lambda x: jaxpool.masked_fill(x.astype(jnp.int16), x > 0, -1),
    ],
)
def test_what_the_runtimes_node_refuses_or_gets_wrong(function, opset):
    check(function, TIES, opset=opset)


@pytest.mark.parametrize("name", [name for name in OPERATORS if RECORD_OF[name].exports_to_onnx])
def test_every_operator(name):
    check(OPERATORS[name], X[:, :2, :6, :7], symbols=BATCH, opset=21)


def test_a_pyramid():
    def function(x, boxes):
        maps, scales = [x, jaxpool.avg_pool2d(x, 2)], (1, 0.5)
        return jaxpool.multiscale_roi_align(maps, boxes, 2, scales, canonical_scale=64)

    assert operators(check(function, X, BOXES, symbols=BATCH, opset=21))["RoiAlign"] == 2


def test_a_pyramid_of_which_one_level_sums_in_float64():
    def function(x, boxes):
        maps = [x, jaxpool.avg_pool2d(x, 2)]
        return jaxpool.multiscale_roi_align(maps, boxes, 2, (1, 0.5), sampling_ratio=-1)

    check(function, np.resize(X, (*X.shape[:2], 20, 20)), BOXES, opset=21)


@pytest.mark.parametrize("opset", [19, 23])
def test_an_average_does_not_count_what_ceil_mode_hangs_over(opset):
    x = np.ones((1, 1, 4, 4), np.float32)
    model = export(lambda x: jaxpool.avg_pool2d(x, 3, 2, 1, ceil_mode=True), [x], opset=opset)
    for runtime in RUNTIMES:
        np.testing.assert_allclose(runtime(model, [x])[0][0, 0, -1], [1 / 3, 1 / 2, 1 / 4], 1e-6)


def test_no_sum_is_a_product_that_cuda_would_round_to_tf32():
    def function(x):
        sums = [jaxpool.sum_pool(x, size, 2, 3, axes=(2, 3)) for size in (2, 7, (5, 13))]
        return sums, jaxpool.avg_pool(x, **UNEVEN, where=x > 0), jaxpool.blur_pool(x, axes=AXES)

    assert not {"Conv", "Einsum", "Gemm", "MatMul"} & set(operators(check(function, X)))


@pytest.mark.parametrize("opset", [16, 23])
def test_unpooling_keeps_the_last_of_a_repeated_index_as_the_specification_allows(opset):
    values = np.arange(1, 13, dtype=np.int32).reshape(2, 6)
    indices = np.int32([[3, 0, 3, -1, 3, -1], [1, 1, 2, 2, 0, 1]])
    model = check(partial(jaxpool.max_unpool, output_size=4, axes=1), values, indices, opset=opset)
    (scatter,) = (node for node in model.graph.node if node.op_type == "ScatterElements")
    assert onnx.helper.get_node_attr_value(scatter, "reduction") != b"none"


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32"])
def test_take_winners_at_the_oldest_opset(dtype):
    indices = np.array([2, -1, 0]).astype(dtype)
    check(partial(jaxpool.take_winners, axes=0, empty_value=7), X[0, 0, 0], indices, opset=16)


NAN, INF = math.nan, math.inf
ODD = np.float32([NAN, 1, 1, NAN, NAN, NAN, -INF, -INF, 2, INF, INF, NAN, 5, -INF, 5, NAN])
PRESENT = ~np.isin(np.arange(16), [4, 12, 14])
SEARCH = {"return_indices": True}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxpool.segment_max_pool(x, np.arange(16) // 2, 9, axis=0, **SEARCH),
        lambda x: jaxpool.segment_max_pool(x, np.arange(16) // 2, 8, axis=0, where=PRESENT),
        lambda x: jaxpool.adaptive_max_pool(x, 11, axes=0, **SEARCH),
        lambda x: jaxpool.adaptive_max_pool(x, 11, axes=0, where=PRESENT, **SEARCH),
        lambda x: jaxpool.max_pool(x, 2, axes=0, where=PRESENT, **SEARCH),
        lambda x: jaxpool.min_pool(-x, 2, axes=0, where=PRESENT, **SEARCH),
        lambda x: jaxpool.max_pool(x[:4], 2, 1, 2, axes=0, **SEARCH),
    ],
)
def test_a_value_and_its_index_name_one_cell_among_nan_and_infinities(function):
    check(function, ODD)


def test_statistics_at_the_ends_of_the_range():
    pairs = [[-1e-8, -30], [0, -15], [0, -50], [2, 2], [INF, 3], [INF, INF], [-INF, -INF], [1, NAN]]
    pairs, far = np.float32(pairs), np.float32([[3e38, -3e38], [-1e38, -1e38]])

    def function(pairs, far):
        spread, blurred = jaxpool.std_pool(far, 2, axes=1), jaxpool.blur_pool(far, 2, axes=1)
        return jaxpool.logsumexp_pool(pairs, 2, axes=1), spread, blurred

    model = export(function, [pairs, far])
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp(*pairs.astype(np.float64).T)
    for runtime in RUNTIMES:
        sums, spread, blurred = runtime(model, [pairs, far])
        np.testing.assert_allclose(sums[:, 0], expected, rtol=2e-6)
        np.testing.assert_allclose([spread[:, 0], blurred[:, 0]], [[3e38, 0], [0, -1e38]], 2e-6)


def test_bfloat16():
    def function(x, fill):
        x, fill = x.astype(jnp.bfloat16), fill.astype(jnp.bfloat16)
        pooled = jaxpool.min_pool(x, **WIDE, empty_value=fill)
        return jaxpool.masked_fill(pooled, pooled.astype(np.float32) > 0, 2).astype(np.float32)

    check(function, TIES, np.asarray(np.float32(-7)), symbols=BATCH)


def test_a_traced_power_may_be_anything():
    powers = np.resize(np.float32([3, 0, -1, 1e-4, 200]), 16)
    check(lambda x, p: jaxpool.gem_pool(abs(x) + 1, axes=AXES, p=p), X, powers, symbols=ALL)


@pytest.mark.parametrize("dtype", ["int32", "uint8", "uint32"])
def test_output_lengths(dtype):
    lengths = np.arange(-1, 12).astype(dtype)
    check(lambda n: jaxpool.output_lengths(n, 4, 3, 1, ceil_mode=True), lengths, symbols=BATCH)


def test_an_empty_batch():
    def function(x):
        return unpooled(x, **CEILED), jaxpool.global_avg_pool(x, axes=AXES)

    shapes = [(0, *X.shape[1:]), (0, 16)]
    assert [y.shape for y in run(export(function, [X], BATCH), [X[:0]])] == shapes
    check(function, X[:0])
    assert run(export(function, [X], [{3: "b"}]), [X[..., :0]])[1].shape == (2, 0)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [-1, 2])
def test_roi_align_with_every_kind_of_box(aligned, ratio):
    odd = np.float32(
        [[-1, np.nan, 0, 0, 0], [99, 0, 0, 4, 4], [0.5, 0, 0, 4, 4], [0, 0, np.inf, 1, 1]]
    )

    def function(x, boxes):
        return jaxpool.roi_align(x, boxes, (2, 3), 0.5, ratio, aligned, channels_last=True)

    boxes, symbols = np.concatenate([BOXES, odd]), [*ALL, {0: "k"}]
    assert operators(check(function, X, boxes, symbols=symbols, opset=21))["RoiAlign"] == 1


def test_boxes_in_a_list_and_under_vmap():
    def function(x, a, b):
        mapped = jax.vmap(lambda boxes: jaxpool.roi_pool(x, boxes[None].repeat(2, 0), 3))
        return jaxpool.roi_align(x, [a, b], 2), mapped(jnp.stack([a, a + 1]))

    check(function, X, BOXES[:3, 1:], BOXES[3:, 1:], opset=21)


def test_the_differences_that_the_manual_lists():
    x = np.float32([1, np.nan, -np.inf, -np.inf, 3e30, 4e30])

    def function(x):
        return jaxpool.max_pool(x, 2, axes=0), jaxpool.lp_pool(x, 2, axes=0, p=2)

    maxima, norms = run(export(function, [x]), [x])
    assert maxima.tolist() == [1, np.finfo(np.float32).min, x[-1]]
    assert norms[-1] == np.inf


def _fractional(x):
    return jaxpool.fractional_max_pool2d(x, 2, 4, key=jax.random.key(0))


@pytest.mark.parametrize(
    ("function", "opset", "words"),
    [
        (_fractional, 23, "fractional_max_pool2d .* key"),
        (lambda x: jaxpool.roi_align(x, BOXES, 2), 23, "roi_align .* pass opset=21"),
        (lambda x: jaxpool.roi_pool(x, BOXES, 2), 22, "roi_pool .* pass opset=21"),
        (lambda x: jaxpool.max_pool2d(x, 2), 15, "max_pool2d .* pass opset=16"),
        (lambda x: jaxpool.segment_max_pool(x, np.arange(2), 2, axis=0), 17, "pass opset=18"),
        (
            lambda x: jaxpool.sum_pool(x.astype("complex64"), 2, axes=1),
            23,
            "sum_pool .* x, complex",
        ),
        (lambda x: jaxpool.masked_fill(x.astype("int4"), x > 0, 1), 23, "masked_fill .* x, int4"),
        (lambda x: jaxpool.max_pool(x, 2, 2**70, axes=1), 23, "max_pool .* stride"),
        (jax.grad(lambda x: jaxpool.max_pool2d(x, 2).sum()), 23, "max_pool2d .* differentiated"),
        (jax.grad(lambda x: jaxpool.avg_pool2d(x, 2).sum()), 23, "avg_pool2d .* differentiated"),
        (jax.grad(lambda x: jaxpool.var_pool(x, 2, axes=1).sum()), 23, "var_pool .* differen"),
    ],
)
def test_a_refusal_names_the_pool_and_the_argument(function, opset, words):
    with pytest.raises(NotImplementedError, match=words):
        export(function, [X], opset=opset)


def test_integers_that_no_float_holds_are_refused():
    with jax.enable_x64(), pytest.raises(NotImplementedError, match=r"max_pool2d .* x, int64"):
        export(lambda x: jaxpool.max_pool2d(x, 2), [X.astype(int)])
