"""A mistake gets the right exception, naming the argument as the caller spelled it."""

import re
from functools import partial

import jax
import numpy as np
import pytest

import jaxpool
from tests.support.operators import INDICES, X, function, takes
from tests.support.refusals import VALID, array_argument, call, refused, taking

FIXED = [name for name in VALID if takes(name, "axes", "dilation")]
PADDED_TORCH = [name for name in VALID if takes(name, "channels_last", "padding")]
POSITIVE = [
    *((name, "kernel_size") for name in taking("kernel_size")),
    *((name, "stride") for name in [*FIXED, *PADDED_TORCH, "lp_pool2d"]),
    *((name, "dilation") for name in [*FIXED, "max_pool2d", "max_pool2d_with_indices"]),
    *((name, "output_size") for name in [*taking("output_size"), "max_unpool2d"]),
    *((name, "window_shape") for name in taking("window_shape")),
    *((name, "strides") for name in taking("window_shape")),
]
INTEGERS = [*POSITIVE, *((name, "padding") for name in [*FIXED, *PADDED_TORCH])]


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


@pytest.mark.parametrize("name", [name for name in VALID if takes(name, "where")])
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


@pytest.mark.parametrize("name", [name for name in VALID if takes(name, "boundary")])
def test_a_bad_boundary(name):
    names = {"nearest": "edge", "mirror": "reflect", "circular": "wrap", "replicate": "edge"}
    for theirs, ours in [*names.items(), ("mean", "symmetric")]:
        with refused(ValueError, "boundary", theirs, ours):
            call(name, boundary=(None, theirs))
    with refused(ValueError, "boundary"):
        call(name, boundary=["wrap"] * 3)
    with refused(TypeError, "boundary", 0):
        call(name, boundary=0)


@pytest.mark.parametrize("name", [name for name in VALID if takes(name, "empty_value")])
def test_an_empty_value_that_does_not_fit(name):
    x = X.astype(np.uint8)
    dtype = jax.eval_shape(lambda: call(name, x=x)).dtype
    value = -1 if dtype.kind == "u" else 1e300
    with refused(ValueError, "empty_value", value, dtype):
        call(name, x=x, empty_value=value)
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
        ("blur_pool", "sigma", 0, ValueError),
        ("blur_pool", "sigma", (1, np.inf), ValueError),
        ("blur_pool", "sigma", (1, 1, 1), ValueError),
        ("blur_pool", "sigma", (1, None), TypeError),
        ("max_pool2d", "kernel_size", None, TypeError),
        ("segment_avg_pool", "segment_ids", np.zeros(8), TypeError),
        ("segment_avg_pool", "segment_ids", INDICES[0, 0], ValueError),
        ("segment_sum_pool", "segment_ids", INDICES[..., :1], ValueError),
        ("segment_softmax", "segment_ids", INDICES[:, :2], ValueError),
        ("segment_softmax", "x", X.astype(np.complex64), TypeError),
        ("segment_var_pool", "ddof", -1, ValueError),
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
