"""Each operator returns the documented dtype, and loses no precision on the way."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_agrees, assert_equal
from tests.support.operators import OPERATORS, RECORD_OF

FLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "bfloat16",
    "float16",
    "float32",
    "float64",
]
INTEGERS = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


@pytest.mark.parametrize(
    ("dtype", "x64"),
    [
        *((dtype, True) for dtype in ["bool", "uint8", "int32", "int64", "float32", "float64"]),
        *((dtype, False) for dtype in ["bool", "uint8", "int16", "float16", "float8_e4m3fn"]),
    ],
)
def test_result_dtypes(dtype, x64):
    x = jax.ShapeDtypeStruct((1, 2, 4, 6), np.dtype(dtype))
    with jax.enable_x64(x64):
        for name, operator in OPERATORS.items():
            if name.startswith("roi") and not oracle.is_float(dtype):
                continue
            expected = x.dtype
            if not oracle.is_float(dtype) and name in ("sum", "extract_windows"):
                expected = jax.eval_shape(jnp.sum, x).dtype  # the second example adds up its taps
            elif not oracle.is_float(dtype) and not RECORD_OF[name].copies:
                expected = jax.eval_shape(jnp.mean, x).dtype
            assert jax.eval_shape(operator, x).dtype == expected, name


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
@pytest.mark.parametrize("name", ["max_pool", "min_pool"])
def test_the_limits_of_each_dtype_beat_padding(name, dtype):
    rng = sampling.generator(name, dtype)
    kinds = [sampling.with_nan, sampling.lowest, sampling.highest]
    options = {"kernel_size": 2, "stride": 1, "padding": 2, "axes": 0}
    with jax.enable_x64(dtype.endswith("64")):
        assert_agrees(name, options, [kind(rng, (12,), dtype) for kind in kinds], rng, None)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_large_integers_do_not_pass_through_floats(dtype):
    top = np.iinfo(dtype).max
    with jax.enable_x64(dtype.endswith("64")):
        values, indices = jaxpool.max_pool(
            np.array([top - 2, top - 1], dtype), 2, axes=0, return_indices=True
        )
        assert_equal(values, np.array([top - 1], dtype))
        assert_equal(indices, np.int32([1]))
        assert_equal(jaxpool.sum_pool(np.array([top - 2, 1], dtype), 2, axes=0), values)


@pytest.mark.parametrize(
    ("route", "name"),
    [
        *((route, "sum_pool") for route in ["cpu", "cuda", "tpu"]),
        *((route, "max_pool") for route in ["cpu", "cuda", None]),
    ],
)
def test_overlapping_gradients_are_summed_in_float32(route, name):
    # The middle cell is in all three windows, and bfloat16 rounds 256 + 1 down to 256.
    x = np.array([[0, 0, 1, 0, 0]] * 2, jnp.bfloat16)
    _, pullback = jax.vjp(lambda x: getattr(jaxpool, name)(x, 3, 1, axes=1), x)
    (gradient,) = pullback(np.array([[256, 1, 1], [1, 1, 256]], jnp.bfloat16))
    assert_equal(gradient[:, 2], np.array([258, 258], jnp.bfloat16))


def test_float16_does_not_overflow_on_the_way():
    x = np.full(4, 30000, np.float16)
    assert_equal(jaxpool.avg_pool(x, 4, axes=0), x[:1])
    assert_equal(jaxpool.adaptive_avg_pool(x, 1, axes=0), x[:1])
    assert_equal(jaxpool.lp_pool(x, 4, axes=0, p=2), 2 * x[:1])


def test_complex_numbers_can_be_summed_and_averaged():
    x = np.complex64([1 + 2j, 3 - 4j])
    assert_equal(jaxpool.sum_pool(x, 2, axes=0), np.complex64([4 - 2j]))
    assert_equal(jaxpool.avg_pool(x, 2, axes=0), np.complex64([2 - 1j]))


@pytest.mark.parametrize(("wide", "narrow"), [("float64", "float32"), ("int64", "int32")])
def test_64_bit_numpy_input_narrows_without_x64(wide, narrow):
    values = jaxpool.max_pool(np.array([1, 2], wide), 1, 1, [(1, 0)], axes=0)
    assert_equal(values, np.array([oracle.limits(narrow)[0], 1, 2], narrow))


@pytest.mark.parametrize("route", ["cpu", "cuda", None])
@pytest.mark.parametrize("dtype", ["bool", "int4", "uint8", "int16", "float8_e4m3fn"])
def test_a_sliding_search_of_a_narrow_dtype(route, dtype):
    x = np.array([0, 1, 0, 0, 0, 1], jnp.dtype(dtype))
    values, indices = jaxpool.max_pool(x, 3, 1, axes=0, return_indices=True)
    assert_equal(values, np.array([1, 1, 0, 1], x.dtype))
    assert indices.tolist() == [1, 1, 2, 5]


@pytest.mark.parametrize("name", ["max_pool", "adaptive_max_pool"])
@pytest.mark.parametrize("value", [1.0, 1])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_a_weakly_typed_input_gives_a_weak_maximum_in_every_mode(route, name, value):
    def pool(x, **options):
        return getattr(jaxpool, name)(x, 3, axes=0, **options)

    modes = [pool, lambda x: pool(x, return_indices=True)[0]]
    modes += [lambda x: pool(x, where=np.arange(7) > 1)]
    if isinstance(value, float):
        modes += [lambda x: jax.vjp(pool, x)[0], lambda x: jax.jvp(pool, (x,), (x,))[0]]
    weak = jnp.full(7, value)
    for mode in modes:
        assert jax.eval_shape(mode, weak).weak_type
        assert not jax.eval_shape(mode, weak.astype(weak.dtype)).weak_type
