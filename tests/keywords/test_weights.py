"""Weights follow their formulas, with every derivative, and at any scale."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_agrees, assert_close, assert_equal
from tests.support.operators import RECORDS, X, takes
from tests.support.refusals import call, refused

pytestmark = pytest.mark.usefixtures("unoptimized")
POOLS = [name for name in RECORDS if takes(name, "weights")]
LENGTH = 24
# With these, windows pool axis 0 in one stage, in several, or by one reduction.
SHORT = {"kernel_size": 3, "stride": 2, "padding": 1, "axes": 0}
LONG = {"kernel_size": 18, "stride": 1, "axes": 0}
WHOLE = {"kernel_size": None, "axes": 0}
SEGMENTS = {"segment_ids": np.arange(LENGTH, dtype="i4") % 4 - 1, "num_segments": 3, "axis": 0}


def by_formula(name, options, x, weights):
    """Returns the pool as products with a matrix that says which cells each window holds."""
    geometry = {key: value for key, value in options.items() if key != "ddof"}
    total = getattr(oracle, "segment_sum_pool" if "segment" in name else "sum_pool")
    held = total(np.eye(LENGTH), **geometry).values[..., None] * weights[None]
    sums, totals = (held * x[None]).sum(1), held.sum(1)
    squares = (held * (x[None] - (sums / totals)[:, None]) ** 2).sum(1)
    variance = squares / (totals - options.get("ddof", 0))
    kind = name.removeprefix("segment_")[:3]
    return {"sum": sums, "avg": sums / totals, "var": variance, "std": jnp.sqrt(variance)}[kind]


@pytest.mark.parametrize(
    ("name", "options", "channels"),
    [
        ("sum_pool", SHORT, 1),
        ("avg_pool", LONG, 2),
        ("var_pool", LONG | {"ddof": 1}, 1),
        ("std_pool", WHOLE, 1),
        ("segment_avg_pool", SEGMENTS, 1),
        ("segment_var_pool", SEGMENTS, 2),
    ],
)
def test_first_and_second_derivatives_in_both_arrays(name, options, channels):
    """Some weights are 0. In a long window, so are those of a whole run."""
    rng = sampling.generator(name)
    point = rng.normal(size=(LENGTH, 2)), rng.uniform(0.5, 2, (LENGTH, channels))
    point[1][2:9] *= name == "sum_pool"
    direction = tuple(rng.normal(size=each.shape) for each in point)

    def derivatives(pool, point):
        def loss(point):
            return jnp.sum(pool(*point) ** 2)

        def slope(point):
            return jax.jvp(loss, (point,), (direction,))[1]

        gradient, pullback = jax.vjp(jax.grad(loss), point)
        return loss(point), slope(point), gradient, pullback(direction), jax.grad(slope)(point)

    pools = [
        lambda x, weights: getattr(jaxpool, name)(x, **options, weights=weights),
        lambda x, weights: by_formula(name, options, x, weights),
    ]
    with jax.enable_x64():
        results = jax.jit(lambda point: [derivatives(pool, point) for pool in pools])(point)
    for actual, expected in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-9)


def step_of(name, options):
    def step(x, weights):
        def pool(x, weights):
            return getattr(jaxpool, name)(x, **options, weights=weights)

        values, pullback = jax.vjp(pool, x, weights)
        return values, *pullback(jnp.ones_like(values))

    return jax.jit(step)


@pytest.mark.parametrize(
    ("name", "options"),
    [("std_pool", SHORT), ("std_pool", LONG), ("var_pool", WHOLE), ("segment_std_pool", SEGMENTS)],
)
def test_a_variance_keeps_its_digits(name, options):
    rng, step = sampling.generator(name), step_of(name, options)
    noise, weights = np.float32(rng.normal(size=LENGTH)), np.float32(rng.uniform(0.1, 2, LENGTH))
    is_outlier, scale = np.arange(LENGTH) % 9 == 1, 1e30 if "std" in name else 1e15
    cases = {
        "far from zero": (1e6 + noise, weights),
        "large cells": (scale * noise, weights),
        "small cells": (noise / scale, weights),
        "large weights": (1e6 * noise, 1e30 * weights),
        "small weights": (noise / 1e6, weights / 1e30),
        "a light outlier": (np.where(is_outlier, 1e9, noise), np.where(is_outlier, 1e-20, weights)),
        "a weightless one": (np.where(is_outlier, 1e9, noise), np.where(is_outlier, 0, weights)),
    }
    for case, (x, w) in cases.items():
        answer, (values, gradient, _) = getattr(oracle, name)(x, **options, weights=w), step(x, w)
        np.testing.assert_allclose(values, answer.values, 1e-5, err_msg=case)
        expected = answer.vjp(np.ones(values.shape))
        np.testing.assert_allclose(gradient, expected, 0, 1e-5 * abs(expected).max(), err_msg=case)
    for level in (0, 0.1, 293.15, -3.4e38):
        assert not np.any(np.concatenate(step(np.full(LENGTH, level, np.float32), weights))), level


@pytest.mark.parametrize("options", [LONG, WHOLE])
def test_a_variance_that_overflows_is_infinite(options):
    x = np.float32(sampling.generator().uniform(-3e38, 3e38, LENGTH))
    assert np.all(jaxpool.var_pool(x, **options, weights=0.5) == np.inf)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_large_integers_keep_their_variance(dtype):
    x, weights = np.iinfo(dtype).max - np.array([9, 1, 3, 3], dtype), np.float32([1, 3, 0.3, 0.7])
    with jax.enable_x64(dtype == "int64"):
        np.testing.assert_allclose(jaxpool.var_pool(x, 2, axes=0, weights=weights), [12, 0], 1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_means_gradient_in_weights_of_any_scale(scale):
    values, in_x, in_weights = step_of("avg_pool", WHOLE)(*np.float32([[1, 5], [scale, 3 * scale]]))
    assert_close(jnp.concatenate([values, in_x, in_weights * scale]), [4, 0.25, 0.75, -0.75, 0.25])


@pytest.mark.parametrize("name", POOLS)
def test_nan_under_a_mask_or_in_no_window_reaches_nothing(name):
    x, weights = sampling.distinct(sampling.generator(name), (2, LENGTH)) ** 2
    is_clean = np.arange(LENGTH) % 5 != 3
    options = {"where": is_clean, "axes": 0} | ({"output_size": 5} if "adapt" in name else {})
    if "segment" in name:
        options, is_clean = (
            SEGMENTS | {"where": is_clean},
            is_clean & (SEGMENTS["segment_ids"] >= 0),
        )
    elif takes(name, "kernel_size"):  # the last cells are left over
        options, is_clean = options | {"kernel_size": 5}, is_clean & (np.arange(LENGTH) < 20)
    step = step_of(name, options)
    dirty = step(*np.where(is_clean, [x, weights], np.nan))
    for actual, expected in zip(dirty, step(x, weights), strict=True):
        assert_equal(actual, expected)
    assert np.isfinite(np.concatenate(dirty, axis=None)).all()
    assert_equal(np.asarray(dirty[2]) != 0, is_clean)


@pytest.mark.parametrize(("name", "last"), [("avg_pool", [1, -1]), ("std_pool", [0, 0])])
def test_a_window_with_no_weight_is_empty(name, last):
    step = step_of(name, {"kernel_size": 2, "axes": 0, "empty_value": 7})
    values, *gradients = step(np.float32([1, 3, np.nan, 2]), np.float32([1, 1, *last]))
    assert values[1] == 7
    assert not np.any(np.stack(gradients)[:, 2:])


@pytest.mark.parametrize("name", ["avg_pool", "var_pool"])
def test_a_boundary_copies_weights_and_a_constant_weighs_nothing(name):
    rng = sampling.generator(name)
    options = {"kernel_size": 3, "stride": 2, "padding": 1, "axes": (0, 1)}
    options |= {"boundary": ("reflect", "constant"), "weights": np.float32([[1], [2], [0], [5]])}
    assert_agrees(name, options, [sampling.distinct(rng, (4, 3))], rng, None)


def test_only_float_weights_change_a_dtype():
    def dtype_of(name, x, weights):
        arrays = {"x": X.astype(x), "weights": X.astype(weights)}
        return jax.eval_shape(lambda: call(name, **arrays)).dtype

    for name in POOLS:
        assert dtype_of(name, "bfloat16", "float32") == "bfloat16"
        assert dtype_of(name, "int8", "float16") == "float32"
        assert dtype_of(name, "int8", "bool") == ("int32" if "sum" in name else "float32")
    big = jaxpool.sum_pool(np.int32([2**29 + 1, 1]), 2, axes=0, weights=np.int8([3, -1]))
    assert big.tolist() == [3 * 2**29 + 2]
    assert jaxpool.avg_pool(np.complex64([4, 8j]), 2, axes=0, weights=np.int32([3, 1])) == 3 + 2j


@pytest.mark.parametrize(("name", "expected"), [("avg_pool", 2), ("var_pool", 3)])
def test_float64_weights_keep_their_range(name, expected):
    with jax.enable_x64():
        weights = np.outer([1e-60, 1e300], [3, 1])
        y = getattr(jaxpool, name)(np.float32([[1, 5]] * 2), 2, axes=1, weights=weights)
    assert_close(y, [[expected]] * 2)


def test_shared_keywords_raise_no_alarm():
    x = jnp.float32([1, 2, 3, 5])
    with jax.transfer_guard("disallow"):
        jaxpool.max_pool(x, 2, axes=0, min_count=2)
    with jax.disable_jit(), jax.debug_infs(), jax.debug_nans():
        assert jaxpool.var_pool(x, 2, 3, 1, axes=0, weights=x, min_count=2)[0] == 0


def test_a_weighted_mean_is_linear():
    def pool(x):
        return jaxpool.avg_pool(x, 2, axes=0, weights=np.float32([3, 1]))

    assert_close(jax.linear_transpose(pool, np.ones(2, "f4"))(np.ones(1, "f4"))[0], [0.75, 0.25])


def test_a_negative_weight_in_a_variance():
    x, weights = np.float32([1, 3, 5, 9]), np.float32([1, 1, -2, 1])

    def pool(weights, **options):
        return jaxpool.std_pool(x, 2, axes=0, weights=weights, empty_value=7, **options)

    for given in (weights, jnp.asarray(weights), np.float32([np.nan, 1, -2, 1])):
        with refused(ValueError, "weights", -2.0):
            pool(given)
    assert_equal(jax.jit(pool)(weights), np.float32([1, np.nan]))
    assert_equal(pool(weights, where=weights > 0), np.float32([1, 0]))


@pytest.mark.parametrize("name", POOLS)
def test_bad_weights(name):
    for weights in ([1.0], X.astype(np.complex64), "even"):
        with refused(TypeError, "weights"):
            call(name, weights=weights)
    for weights in (np.ones(5), X[None], np.float64([1e300]), np.int64([2**40])):
        with refused(ValueError, "weights"):
            call(name, weights=weights)


def test_a_divisor_cannot_go_with_weights():
    with refused(ValueError, "divisor_override", "weights"):
        call("avg_pool", weights=X, divisor_override=2)
