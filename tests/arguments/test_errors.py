"""A mistake gets the right exception, naming the argument as the caller spelled it."""

import re
from functools import partial

import jax
import numpy as np
import pytest

import jaxpool
import jaxpool.flax

X = np.ones((2, 3, 6, 8), np.float32)
INDICES = np.zeros(X.shape, np.int32)
WINDOW = {"x": X, "kernel_size": 2, "axes": (2, 3)}
BINS = {"x": X, "output_size": 2, "axes": (2, 3)}
WHOLE = {"x": X, "axes": (2, 3)}
TORCH = {"input": X, "kernel_size": 2}
FLAX = {"inputs": X, "window_shape": (2, 2)}
SAMPLES = {"output_size": 2, "samples": np.float32([0.5, 0.5])}

SEGMENTS = {"x": X, "segment_ids": INDICES[0, 0, 0], "num_segments": 2, "axis": 3}
REGIONS = {"boxes": np.float32([[1, 0, 0, 3, 3]]), "output_size": 2}
STATISTICS = ["var_pool", "std_pool", "median_pool", "logsumexp_pool", "gem_pool"]

# A valid call of each function. A test replaces one of its arguments.
VALID = {
    "max_pool": WINDOW,
    "min_pool": WINDOW,
    "sum_pool": WINDOW,
    "avg_pool": WINDOW,
    "lp_pool": WINDOW | {"p": 2},
    **dict.fromkeys([*STATISTICS, "blur_pool"], WINDOW | {"padding": 0}),
    **dict.fromkeys(["global_avg_pool", "global_max_pool"], WHOLE),
    **dict.fromkeys(["segment_avg_pool", "segment_max_pool"], SEGMENTS),
    "take_winners": {"x": X, "indices": INDICES, "axes": (2, 3)},
    "output_shape": {"shape": X.shape, "kernel_size": 2, "axes": (2, 3)},
    "adaptive_avg_pool": BINS,
    "adaptive_max_pool": BINS,
    "fractional_max_pool": WINDOW | SAMPLES,
    "max_unpool": BINS | {"indices": INDICES},
    **dict.fromkeys(["roi_align", "roi_pool"], {"input": X} | REGIONS),
    "max_pool2d": TORCH,
    "max_pool2d_with_indices": TORCH,
    "avg_pool2d": TORCH,
    "lp_pool2d": TORCH | {"norm_type": 2},
    "adaptive_avg_pool2d": {"input": X, "output_size": 2},
    "adaptive_max_pool2d": {"input": X, "output_size": 2},
    "fractional_max_pool2d": TORCH | SAMPLES,
    "max_unpool2d": TORCH | {"indices": INDICES},
    "flax.max_pool": FLAX,
    "flax.min_pool": FLAX,
    "flax.avg_pool": FLAX,
}
FIXED = ["max_pool", "min_pool", "sum_pool", "avg_pool", "lp_pool", *STATISTICS, "output_shape"]
PADDED_TORCH = ["max_pool2d", "max_pool2d_with_indices", "avg_pool2d", "max_unpool2d"]


def taking(argument):
    return [name for name, valid in VALID.items() if argument in valid]


def function(name):
    return getattr(jaxpool.flax if "." in name else jaxpool, name.removeprefix("flax."))


def call(name, **changes):
    return function(name)(**VALID[name] | changes)


def array_argument(name):
    return next(iter(VALID[name]))


def refused(error, *words):
    """Expect `error`, with each of `words` as a whole word of its message."""
    pattern = "".join(rf"(?=.*(?<!\w){re.escape(str(word))}(?!\w))" for word in words)
    return pytest.raises(error, match="(?s)" + pattern)


POSITIVE = [
    *((name, "kernel_size") for name in taking("kernel_size")),
    *((name, "stride") for name in [*FIXED, *PADDED_TORCH, "lp_pool2d"]),
    *((name, "dilation") for name in [*FIXED, "max_pool2d", "max_pool2d_with_indices"]),
    *((name, "output_size") for name in [*taking("output_size"), "max_unpool2d"]),
    *((name, "window_shape") for name in taking("window_shape")),
    *((name, "strides") for name in taking("window_shape")),
]
INTEGERS = [*POSITIVE, *((name, "padding") for name in [*FIXED, *PADDED_TORCH])]


@pytest.mark.parametrize("name", VALID)
def test_the_calls_that_the_other_tests_spoil_are_valid(name):
    assert jax.tree.leaves(jax.eval_shape(lambda: call(name)))


@pytest.mark.parametrize(("name", "argument"), POSITIVE)
def test_a_size_under_one(name, argument):
    for value in (0, -7):
        with refused(ValueError, argument, value):
            call(name, **{argument: (2, value)})


@pytest.mark.parametrize(("name", "argument"), INTEGERS)
def test_a_sequence_of_the_wrong_length(name, argument):
    with refused(ValueError, argument):
        call(name, **{argument: (1, 1, 1, 1, 1)})


@pytest.mark.parametrize(("name", "argument"), INTEGERS)
def test_a_float_or_bool_for_an_integer(name, argument):
    for value in (2.0, True, np.float32(2), np.True_):
        with refused(TypeError, argument, repr(value)):
            call(name, **{argument: (2, value)})


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        *INTEGERS,
        ("max_pool", "axes"),
        ("max_pool", "index_axes"),
    ],
)
def test_a_traced_entry_points_to_static_argnames(name, argument):
    with refused(TypeError, argument, "static_argnames"):
        jax.jit(lambda value: call(name, **{argument: (value, 3)}))(2)


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("max_pool", "stride", 2),
        ("max_pool", "padding", 1),
        ("max_pool", "ceil_mode", True),
        ("max_pool", "return_indices", True),
        ("max_pool2d", "kernel_size", 2),
        ("max_pool2d", "channels_last", True),
        ("avg_pool", "count_include_pad", True),
        ("avg_pool", "divisor_override", 2),
        ("lp_pool", "p", 2.0),
        ("lp_pool2d", "norm_type", 2.0),
        ("adaptive_avg_pool", "output_size", 2),
    ],
)
def test_a_traced_scalar_points_to_static_argnames(name, argument, value):
    with refused(TypeError, argument, "static_argnames"):
        jax.jit(lambda value: call(name, **{argument: value}))(value)


@pytest.mark.parametrize("name", [*FIXED, *taking("window_shape")])
@pytest.mark.parametrize(
    ("padding", "word"),
    [([(0, 0), (1, -3)], -3), ([(1, 1, 1), (1, 1)], "padding"), ("FULL", "FULL")],
)
def test_bad_padding(name, padding, word):
    with refused(ValueError, "padding", word):
        call(name, padding=padding)


@pytest.mark.parametrize("padding", ["SAME", "same_lower", "CAUSAL"])
def test_named_padding_needs_a_stride(padding):
    with refused(ValueError, "stride"):
        call("max_pool", padding=padding)


@pytest.mark.parametrize("name", PADDED_TORCH)
def test_torch_names_refuse_named_padding(name):
    with refused((TypeError, ValueError), "padding", "SAME"):
        call(name, stride=2, padding="SAME")


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_a_tensorflow_call_is_shown_the_call_to_write(name):
    with refused((TypeError, ValueError), "axes"):
        function(name)(X, 2, 2, "SAME")


@pytest.mark.parametrize("name", taking("axes"))
def test_bad_axes(name):
    for axes in [(), (2, 2), (3, -1), (2, 4), (-5, 3)]:
        with refused(ValueError, "axes"):
            call(name, axes=axes)
    for axes in [(2, 3.0), True]:
        with refused(TypeError, "axes"):
            call(name, axes=axes)


@pytest.mark.parametrize(
    "name", ["max_pool", "min_pool", "adaptive_max_pool", "fractional_max_pool"]
)
@pytest.mark.parametrize("index_axes", [(1, 2), (2, 3, 3), (2, 3, 4)])
def test_bad_index_axes(name, index_axes):
    with refused(ValueError, "index_axes"):
        call(name, index_axes=index_axes, return_indices=True)


@pytest.mark.parametrize("name", [*taking("input"), *taking("inputs")])
def test_a_rank_too_low(name):
    indices = {"indices": INDICES[0, 0]} if "indices" in VALID[name] else {}
    with refused(ValueError, array_argument(name)):
        call(name, **{array_argument(name): X[0, 0]}, **indices)


@pytest.mark.parametrize("name", [name for name in VALID if name != "output_shape"])
def test_a_list_is_not_an_array(name):
    with refused(TypeError, array_argument(name), "list"):
        call(name, **{array_argument(name): X.tolist()})


@pytest.mark.parametrize("name", [n for n in VALID if re.search("(?<!avg|sum)_pool", n)])
def test_complex_numbers_have_no_order(name):
    with refused(TypeError, array_argument(name), "complex64"):
        call(name, **{array_argument(name): X.astype(np.complex64)})


@pytest.mark.parametrize(
    "name", [*FIXED[:-1], *(n for n in VALID if re.match("(adap|glo|seg).*pool$", n))]
)
def test_a_bad_mask(name):
    with refused(TypeError, "where", "float32"):
        call(name, where=X)
    for shape in [(5,), (2, *X.shape)]:
        with refused(ValueError, "where", shape):
            call(name, where=np.ones(shape, bool))


@pytest.mark.parametrize("name", [n for n in VALID if not re.search("unpool|shape|segment", n)])
def test_a_pooled_axis_of_length_zero(name):
    with refused(ValueError, array_argument(name), 0):
        call(name, **{array_argument(name): X[:, :, :0]})


def test_padding_does_not_rescue_a_pooled_axis_of_length_zero():
    with refused(ValueError, 0):
        call("max_pool", x=X[:, :, :0], padding=2)


@pytest.mark.parametrize("name", [n for n in taking("kernel_size") if "unpool" not in n])
def test_a_kernel_that_does_not_fit(name):
    with refused(ValueError, "kernel_size", 11, 8):
        call(name, kernel_size=(2, 11))


@pytest.mark.parametrize("name", taking("window_shape"))
def test_a_flax_window_that_does_not_fit(name):
    with refused(ValueError, "window_shape", 11, 6):
        call(name, window_shape=(2, 11))


@pytest.mark.parametrize("name", ["avg_pool", "avg_pool2d"])
@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (2.0, TypeError), (True, TypeError)])
def test_a_bad_divisor(name, value, error):
    with refused(error, "divisor_override", value):
        call(name, divisor_override=value)


@pytest.mark.parametrize(
    ("name", "argument"), [("lp_pool", "p"), ("lp_pool2d", "norm_type"), ("gem_pool", "p")]
)
@pytest.mark.parametrize("value", [0, -1.5, -np.inf, np.nan])
def test_a_power_that_is_not_positive(name, argument, value):
    with refused(ValueError, argument, value):
        call(name, **{argument: value})


@pytest.mark.parametrize("name", ["fractional_max_pool", "fractional_max_pool2d"])
def test_bad_fractional_arguments(name):
    with refused(ValueError, "output_size"):
        call(name, output_size=(6, 2))
    with refused(ValueError, "samples"):
        call(name, samples=np.zeros((5, 2), np.float32))
    with refused((TypeError, ValueError), "key", "samples"):
        call(name, samples=None)
    with refused((TypeError, ValueError), "key", "samples"):
        call(name, key=jax.random.key(0))


def test_fractional_pooling_needs_a_size_or_a_ratio():
    with refused((TypeError, ValueError), "output_size", "output_ratio"):
        call("fractional_max_pool2d", output_size=None)


@pytest.mark.parametrize("name", taking("indices"))
def test_bad_indices(name):
    with refused(TypeError, "indices", "float32"):
        call(name, indices=X)
    with refused(ValueError, "indices", INDICES[:, :2].shape):
        call(name, indices=INDICES[:, :2])
    with refused(ValueError, "indices", 1000):
        call(name, indices=INDICES + 1000)


def test_torch_names_take_no_indices_that_broadcast():
    with refused(ValueError, "indices", INDICES[0].shape):
        call("max_unpool2d", indices=INDICES[0])


@pytest.mark.parametrize("name", [*FIXED[:-1], "blur_pool"])
def test_a_bad_boundary(name):
    names = {"nearest": "edge", "mirror": "reflect", "circular": "wrap", "replicate": "edge"}
    for theirs, ours in [*names.items(), ("mean", "symmetric")]:
        with refused(ValueError, "boundary", theirs, ours):
            call(name, boundary=(None, theirs))
    with refused(ValueError, "boundary"):
        call(name, boundary=["wrap"] * 3)
    with refused(TypeError, "boundary", 0):
        call(name, boundary=0)


@pytest.mark.parametrize(
    "name", ["min_pool", "adaptive_max_pool", "global_max_pool", "segment_max_pool", "take_winners"]
)
def test_an_empty_value_that_does_not_fit(name):
    with refused(ValueError, "empty_value", -1, "uint8"):
        call(name, x=X.astype(np.uint8), empty_value=-1)
    with refused(TypeError, "empty_value"):
        call(name, empty_value="0")


@pytest.mark.parametrize(
    ("name", "argument", "value", "error"),
    [
        ("max_unpool", "repeated", "add", ValueError),
        ("var_pool", "ddof", -1, ValueError),
        ("std_pool", "ddof", None, TypeError),
        ("gem_pool", "eps", np.nan, ValueError),
        ("gem_pool", "p", np.float32([[[1]], [[0]], [[1]]]), ValueError),
        ("gem_pool", "p", np.ones(8), ValueError),
        ("gem_pool", "p", np.ones(1, bool), TypeError),
        ("gem_pool", "p", [3.0], TypeError),
        ("blur_pool", "kernel_size", None, TypeError),
        ("max_pool2d", "kernel_size", None, TypeError),
        ("segment_avg_pool", "segment_ids", np.zeros(8), TypeError),
        ("segment_avg_pool", "segment_ids", INDICES[0, 0], ValueError),
        ("segment_max_pool", "num_segments", -1, ValueError),
        ("segment_max_pool", "num_segments", 2.0, TypeError),
        ("segment_max_pool", "axis", 4, ValueError),
        ("segment_max_pool", "axis", (3,), TypeError),
    ],
)
def test_a_bad_argument_of_one_function(name, argument, value, error):
    with refused(error, argument):
        call(name, **{argument: value})


@pytest.mark.parametrize(
    ("lengths", "error"),
    [
        ([3, -1], ValueError),
        (np.int64([2**40]), ValueError),
        ([2.0], TypeError),
        ([1, [2]], TypeError),
        (X, TypeError),
        (None, TypeError),
    ],
)
def test_bad_lengths(lengths, error):
    with refused(error, "lengths"):
        jaxpool.output_lengths(lengths, 2)


@pytest.mark.parametrize(
    ("pool", "shape"),
    [
        (partial(jaxpool.avg_pool, kernel_size=1, padding=2**30, axes=0), (4,)),
        (partial(jaxpool.max_pool, kernel_size=1, padding=2**70, axes=0), (4,)),
        (partial(jaxpool.adaptive_avg_pool, output_size=2**31 + 1, axes=0), (4,)),
        (partial(jaxpool.max_pool2d_with_indices, kernel_size=2), (1, 2**16, 2**16)),
        (
            partial(
                jaxpool.max_pool, kernel_size=2, axes=1, index_axes=(0, 1), return_indices=True
            ),
            (2**16, 2**16),
        ),
        (
            partial(jaxpool.max_unpool, indices=np.int32([[0]]), output_size=2**16, axes=(0, 1)),
            (1, 1),
        ),
    ],
    ids=["padding", "vast_padding", "output_size", "indices", "index_axes", "unpool"],
)
def test_a_size_past_int32_states_the_limit(pool, shape):
    with pytest.raises(ValueError, match=r"2,?147,?483,?64[78]|2\*\*31"):
        jax.eval_shape(pool, jax.ShapeDtypeStruct(shape, np.float32))


def test_a_flat_pair_for_one_axis_shows_the_nested_pair():
    with pytest.raises(ValueError, match=r"padding=\[\(2, 0\)\]"):
        jaxpool.max_pool(np.ones(5), 3, 1, (2, 0), axes=0)


def test_values_with_their_indices_are_not_an_array():
    pair = jaxpool.max_pool1d(np.ones((1, 4)), 2, return_indices=True)
    with pytest.raises(TypeError, match=r"input .* unpack \(values, indices\)"):
        jaxpool.max_unpool1d(pair, pair[1], 2)


@pytest.mark.parametrize("name", [name for name in VALID if name != "output_shape"])
def test_an_input_that_32_bits_cannot_hold(name):
    for value in (np.int64(1700000000000), np.int64(-(2**31) - 1), np.uint64(2**32), -1e39):
        x = np.ones(X.shape, type(value))
        x[1, 2, 3, 4] = value
        with refused(ValueError, array_argument(name), value, "jax_enable_x64"):
            call(name, **{array_argument(name): x})


def test_a_masked_cell_need_not_fit_32_bits():
    x, missing = np.int64([3, -(2**63), 5]), np.array([False, True, False])
    assert jaxpool.avg_pool(x, 3, axes=0, where=~missing).tolist() == [4]
    assert jaxpool.segment_max_pool(x, np.zeros(3, int), 1, axis=0, where=~missing).tolist() == [5]
    assert jaxpool.masked_fill(x, missing, 7).tolist() == [3, 7, 5]
    with refused(ValueError, "x", "jax_enable_x64"):
        jaxpool.avg_pool(x, 3, axes=0, where=missing)


def test_another_array_that_32_bits_cannot_hold():
    with refused(ValueError, "x", "jax_enable_x64"):
        jaxpool.masked_fill(np.int64(2**31), False, 0)
    with refused(ValueError, "p", "jax_enable_x64"):
        call("gem_pool", p=np.array([2**32 + 2]))
    with refused(ValueError, "lengths", "jax_enable_x64"):
        jaxpool.output_lengths(np.array([2**31]), 2)
    with jax.enable_x64():
        wide = jax.numpy.array([2**31, 0])
    with refused(ValueError, "x", "jax_enable_x64"), pytest.warns(UserWarning, match="int64"):
        jaxpool.max_pool(wide, 2, axes=0)


@pytest.mark.parametrize(
    "values", [[-(2**31), 2**31 - 1], [np.nan, -np.inf, np.inf, 1e-300, 3.4028235e38]]
)
def test_64_bits_that_32_can_hold_are_narrowed(values):
    x = np.array(values)
    np.testing.assert_array_equal(jaxpool.max_pool(x, 1, axes=0), jax.numpy.asarray(x))
