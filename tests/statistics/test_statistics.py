"""The statistics hold at every magnitude. NumPy in float64 is the peer."""

import functools
import math
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.jet import jet
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_agrees, assert_close, assert_equal, every_mode
from tests.support.steps import assert_answers, with_gradient

inf, nan = np.inf, np.nan
LARGEST = float(np.finfo(np.float32).max)


def whole(name, cells, cotangent=1.0, **options):
    """The value of one window, and its gradient."""
    pool = functools.partial(getattr(jaxpool, name), kernel_size=len(cells), axes=0, **options)
    (value,), pullback = jax.vjp(pool, np.float32(cells))
    return float(value), pullback(np.float32([cotangent]))[0].tolist()


def close(expected, error=2e-6):
    return pytest.approx(expected, rel=error, abs=0, nan_ok=True)


def power_mean(windows, p):
    peak = windows.max(-1) if p > 0 else windows.min(-1)
    return peak * np.mean((windows / peak[..., None]) ** p, -1) ** (1 / p)


def gem(p):
    return functools.partial(jaxpool.gem_pool, p=p, eps=0), functools.partial(power_mean, p=p)


def lp(p):
    def peer(windows):
        return power_mean(windows, p) * windows.shape[-1] ** (1 / p)

    return functools.partial(jaxpool.lp_pool, p=p), peer


def stretches(levels, spread):
    """Runs of 40 cells, each near one of the `levels`."""
    noise = sampling.generator("stretches").random((len(levels), 40))
    return np.float32(np.array(levels)[:, None] * (1 + spread * noise)).ravel()


MAGNITUDES = stretches([1e-30, 1e30, 1, 1e-12, 1e36, 1e-35], 3)
OFFSETS = stretches([1e6, 3, -1e4, 1e15, 1e-8], 1e-6)
PEERS = {
    "var": (jaxpool.var_pool, functools.partial(np.var, axis=-1), OFFSETS),
    "std": (jaxpool.std_pool, functools.partial(np.std, axis=-1), np.append(OFFSETS, MAGNITUDES)),
    "logsumexp": (
        jaxpool.logsumexp_pool,
        functools.partial(special.logsumexp, axis=-1),
        stretches([-1e4, 20, 1e30, -300, -1e38, 90], 0.3),
    ),
    **{f"lp_{p}": (*lp(p), MAGNITUDES) for p in (2, 2.5, 2000)},
    **{f"gem_{p}": (*gem(p), MAGNITUDES) for p in (3, 0.01, 70.5)},
}


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("size", [3, 19])
def test_no_window_suffers_from_a_distant_neighbour(name, size):
    pool, peer, x = PEERS[name]
    expected = peer(sliding_window_view(x.astype(float), size))
    np.testing.assert_allclose(
        pool(x, size, 1, axes=0), expected, 3e-5 if name == "gem_0.01" else 3e-6
    )


@pytest.mark.parametrize(
    ("name", "options", "peer"),
    [
        ("std_pool", {}, "std"),
        ("logsumexp_pool", {}, "logsumexp"),
        ("lp_pool", {"p": 2.5}, "lp_2.5"),
        ("gem_pool", {"p": 3, "eps": 0}, "gem_3"),
    ],
)
def test_nor_does_its_gradient(name, options, peer):
    x, window = PEERS[peer][2], {"kernel_size": 19, "stride": 2, "padding": 4, "axes": 0}
    expected = getattr(oracle, name)(x, **window, **options)
    values, pullback = jax.vjp(lambda x: getattr(jaxpool, name)(x, **window, **options), x)
    ones = np.ones(values.shape, np.float32)
    np.testing.assert_allclose(pullback(ones)[0], expected.vjp(ones), 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("cells", "p", "cotangent", "gradient"),
    [
        ([3e30, 4e30], 2, 1e10, [6e9, 8e9]),
        ([3e-30, 4e-30], 2, 1e-10, [6e-11, 8e-11]),
        ([3, 7], 1e39, 1, [0, 1]),
        ([0, 0], 1.5, 1, [0, 0]),
        ([3e38, 3e38], 1.5, 1, [0.5 ** (1 / 3)] * 2),
        ([inf, 1], 1.5, 1, [0, 0]),
    ],
)
def test_the_gradient_of_a_norm_stays_in_range(cells, p, cotangent, gradient):
    assert whole("lp_pool", cells, cotangent, p=p)[1] == close(gradient)


def test_the_gradient_of_a_norm_takes_little_scratch():
    x = jax.ShapeDtypeStruct((8, 56, 56, 32), np.float32)
    step = with_gradient(lambda x: jaxpool.lp_pool(x, 3, 1, 1, axes=(1, 2), p=2))
    assert jax.jit(step).lower(x).compile().memory_analysis().temp_size_in_bytes <= 4 * 4 * x.size


@pytest.mark.parametrize("name", ["lp_pool", "var_pool", "median_pool", "logsumexp_pool"])
def test_a_gradient_for_a_gpu_scatters_nothing(name):
    options = {"axes": 0} | ({"p": 2} if name == "lp_pool" else {})
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, 200, 100, 150, **options))
    program = jax.jit(step).trace(np.ones(16, np.float32)).lower(lowering_platforms=("cuda",))
    assert "stablehlo.scatter" not in program.as_text()


@pytest.mark.parametrize(
    "name", ["var_pool", "std_pool", "median_pool", "logsumexp_pool", "gem_pool", "blur_pool"]
)
def test_nan_and_infinity_reach_only_the_windows_that_hold_them(name):
    x = np.float32([1, 2, 4, nan, 3, 1, 2, 5, inf, 1, 3, 2, 7, -inf, 2, 1, 4, 3])
    expected = getattr(oracle, name)(x, 2, 1, 0, axes=0)
    is_clean = np.isfinite(sliding_window_view(x, 2)).all(1)
    values, pullback = jax.vjp(lambda x: getattr(jaxpool, name)(x, 2, 1, 0, axes=0), x)
    np.testing.assert_allclose(values, expected.values, 1e-6)
    ones, far = (
        np.ones(is_clean.shape, np.float32),
        np.flatnonzero(is_clean[1:] & is_clean[:-1]) + 1,
    )
    np.testing.assert_allclose(
        np.asarray(pullback(ones)[0])[far], expected.vjp(ones)[far], 1e-5, 1e-6
    )


@pytest.mark.parametrize(
    ("cells", "dtype", "variance"),
    [
        ([2**30 + 1, 2**30 + 7], "int32", 9),
        ([2**32 - 1, 2**32 - 7], "uint32", 9),
        ([-(2**31), 2**31 - 1], "int32", 2.0**62),
        ([2**62 + 1, 2**62 + 7], "int64", 9),
        ([0.1] * 7, "float32", 0),
        ([LARGEST, -LARGEST], "float32", inf),
    ],
)
def test_a_variance_is_exact_far_from_zero(cells, dtype, variance):
    with jax.enable_x64("64" in dtype):
        assert jaxpool.var_pool(np.array(cells, dtype), None, axes=0).tolist() == [variance]


def test_a_standard_deviation_at_its_edges():
    assert whole("std_pool", [LARGEST, -LARGEST]) == (close(LARGEST), close([0.5, -0.5]))
    assert whole("std_pool", [1e-30, 3e-30]) == (close(1e-30), close([-0.5, 0.5]))
    assert whole("std_pool", [0.1, 0.1]) == (0, [0, 0])
    assert whole("std_pool", [1, 5], ddof=2) == (0, [0, 0])


def test_a_flat_window_takes_nothing_from_the_gradient_of_its_neighbours():
    gradient = jax.grad(lambda x: jaxpool.std_pool(x, 2, 1, axes=0).sum())(np.float32([0, 0, 8]))
    assert gradient.tolist() == [0, -0.5, 0.5]


@pytest.mark.parametrize("name", ["var_pool", "std_pool"])
@pytest.mark.parametrize("window", [(None,), (2048, 1024)], ids=["global", "overlapping"])
def test_an_outlier_costs_the_other_cells_no_digits_of_their_slopes(name, window):
    noise, tangent = np.float32(sampling.generator("outlier").normal(size=(2, 4096)))
    tangent = abs(tangent)  # so that the terms of the JVP do not cancel
    tangent[1500] = 0
    program = jax.jit(
        every_mode(lambda x, *_: (getattr(jaxpool, name)(x, *window, axes=0), None), False)
    )
    for level, outlier in [(0, 1e6), (50, -1e6), (-50, 1e6), (1e6, 0), (-1e6, 0), (-1e6, 1e6)]:
        x = noise + level
        x[1500] = outlier
        expected = getattr(oracle, name)(x, *window, axes=0)
        ones = np.ones(expected.values.shape, np.float32)
        _, pulled, pushed = program(x, {}, tangent, ones)
        np.testing.assert_allclose(pulled, expected.vjp(ones), 1e-5, 1e-9)
        np.testing.assert_allclose(pushed, expected.jvp(tangent), 1e-5)


def test_the_slopes_of_a_million_cells_with_an_outlier():
    x = np.float32(sampling.generator("million").normal(size=2**20))
    x[5] = 1e6
    deviations = x - x.mean(dtype=float)
    gradient = jax.grad(lambda x: jaxpool.var_pool(x, None, axes=0)[0])(x)
    np.testing.assert_allclose(gradient * x.size / 2, deviations, 1e-5, 1e-6)


@pytest.mark.parametrize("size", [100, 301])
def test_windows_across_a_step_cost_the_quiet_ones_no_digits_of_their_slopes(size):
    noise = sampling.generator("step").normal(size=1200)
    x, mask = np.float32(noise + np.repeat([0, 1e6, -1e6], 400)), noise < 1
    gradient = jax.grad(lambda x: jaxpool.std_pool(x, size, 1, axes=0, where=mask).sum())(x)
    expected = oracle.std_pool(x, size, 1, axes=0, where=mask)
    assert_close(gradient, expected.vjp(np.ones(expected.values.shape)))


@pytest.mark.parametrize("route", ["cpu", "cuda"])
def test_a_variance_that_overflows_both_ways_is_infinite(route):
    x = np.repeat(np.float32([LARGEST, 0, -LARGEST, 0]), [40, 10, 40, 10])
    assert jaxpool.var_pool(x, None, axes=0) == inf
    assert jax.vjp(lambda x: jaxpool.var_pool(x, None, axes=0), x)[0] == inf
    beside_padding = jaxpool.var_pool(np.float32([-1e30, 1e30, 1, 2]), 3, 1, 1, axes=0)
    assert beside_padding.tolist() == [inf, inf, inf, 0.25]


def padded_pairs(pairs):
    """Log-sum-exp by the formula for sliding windows, each of which holds a pair."""
    return jaxpool.logsumexp_pool(pairs, 3, 2, [(0, 1)], axes=1)


def whole_pairs(pairs):
    return jaxpool.logsumexp_pool(pairs, None, axes=1)


@pytest.mark.parametrize("pool", [whole_pairs, padded_pairs])
def test_log_sum_exp_keeps_its_digits_near_zero_and_never_falls_below_the_maximum(pool):
    near = np.float32([[-1e-8, -30], [0, -15], [-15, 0], [1e-20, -50], [0, -70], [0.01, -9]])
    np.testing.assert_allclose(pool(near)[:, 0], np.logaddexp(*np.float64(near.T)), 1e-6)
    pairs = np.float32(sampling.generator("pairs").normal(0, 20, (10_000, 2)))
    assert (pool(pairs)[:, 0] >= pairs.max(1)).all()


@pytest.mark.parametrize("pool", [whole_pairs, padded_pairs])
def test_infinite_cells_share_the_gradient_of_log_sum_exp(pool):
    pairs = np.float32([[inf, 3], [inf, inf], [LARGEST, inf], [-inf, inf], [-inf, -LARGEST]])
    slopes = np.float32([[1, 0], [0.5, 0.5], [0, 1], [0, 1], [0, 1]])
    values, pullback = jax.vjp(pool, pairs)
    assert_equal(values[:, 0], pairs.max(1))
    assert_equal(pullback(jnp.ones_like(values))[0], slopes)
    tangent = np.float32([[2, 4]] * 5)
    assert_equal(jax.jvp(pool, (pairs,), (tangent,))[1][:, 0], slopes @ tangent[0])


@pytest.mark.parametrize("window", [(None,), (4,), (3, 1)], ids=["global", "apart", "overlapping"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("logsumexp_pool", {}), ("var_pool", {}), ("std_pool", {}), ("gem_pool", {"p": 1e9})],
)
def test_a_product_is_rounded_before_it_is_pooled(name, options, window):
    def pool(x):
        return getattr(jaxpool, name)(x, *window, axes=0, **options)

    @jax.jit
    def step(x, factor):
        values, pullback = jax.vjp(pool, x * factor)
        tangent = jnp.cumsum(jnp.ones_like(x), 0)
        return values, pullback(jnp.ones_like(values)), jax.jvp(pool, (x * factor,), (tangent,))

    x, factor = np.tile(np.float32([-1e10, 3.3e7, 1e10]), (8, 1)), np.float32(0.3)
    jax.tree.map(assert_equal, step(x, factor), step(x * factor, np.float32(1)))


@pytest.mark.parametrize("p", [3, 5, 17])
def test_opposite_cells_cancel_under_an_odd_power(p):
    x = np.float32([[0.3, -0.3, -0.7, 0.7, 1e30, -1e30]])
    values, pullback = jax.vjp(lambda x: jaxpool.lp_pool1d(x, p, 2), x)
    assert not values.any()
    assert not pullback(jnp.ones_like(values))[0].any()


@pytest.mark.parametrize(
    ("pool", "peer"),
    [lp(1), gem(2.5), *(PEERS[name][:2] for name in ("var", "std", "logsumexp"))],
    ids=["lp", "gem", "var", "std", "logsumexp"],
)
def test_a_long_window_of_symbolic_length_keeps_its_digits(pool, peer):
    x = np.tile(np.float32([0.1, 0.7]), (3, 2**17))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("3, n"), "f4")
    program = jax.export.export(jax.jit(lambda x: pool(x, kernel_size=None, axes=1)))(shape)
    np.testing.assert_allclose(program.call(x)[:, 0], peer(np.float64(x)), 2e-6)


@pytest.mark.parametrize("p", [1, 1.5])
def test_a_long_window_of_symbolic_length_keeps_a_lone_nan(p):
    x = np.zeros((64, 4096), np.float32)
    x[:, 5] = nan
    pool = jax.jit(lambda x: jaxpool.lp_pool(x, None, axes=1, p=p, where=x != 0))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("64, n"), "f4")
    assert np.isnan(jax.export.export(pool)(shape).call(x)).all()


def test_log_sum_exp_of_nothing():
    assert whole("logsumexp_pool", [-inf, -inf]) == (-inf, [0, 0])
    assert whole("logsumexp_pool", [nan, nan], where=False) == (-inf, [0, 0])
    assert jaxpool.logsumexp_pool(jnp.ones(1, jnp.float8_e4m3fn), 1, axes=0, where=False) == -448


@pytest.mark.parametrize("padding", [0, 60], ids=["short", "long"])
def test_a_median_at_its_edges(padding):
    def median(cells):
        mask = np.arange(len(cells) + padding) < len(cells)
        value, gradient = whole("median_pool", cells + [nan] * padding, where=mask)
        return value, gradient[: len(cells)]

    assert median([LARGEST, 0, LARGEST, inf]) == (LARGEST, [0.5, 0, 0.5, 0])
    assert median([0, -0.0, 0, 0]) == (0, [0, 0.5, 0.5, 0])
    assert median([5, 1, 5, 5]) == (5, [0.5, 0, 0.5, 0])
    assert median([-inf, -inf, -inf, 3]) == (-inf, [0, 0.5, 0.5, 0])
    assert median([1, 2, 3, -nan]) == (close(nan), [0, 0, 0, 0])


def test_the_median_of_integers_does_not_overflow():
    x = np.int32([2**31 - 1, 2**31 - 1, -(2**31), 2**31 - 1, -4, -1])
    assert jaxpool.median_pool(x, 2, axes=0).tolist() == [2.0**31, -0.5, -2.5]


def test_a_long_median_equals_scipys_and_takes_little_scratch():
    x = sampling.distinct(sampling.generator("long"), (3000,))
    pool = functools.partial(
        jaxpool.median_pool, kernel_size=501, stride=1, padding="SAME", axes=0, boundary="edge"
    )
    step = jax.jit(with_gradient(pool)).lower(x).compile()
    assert_equal(step(x)[0], ndimage.median_filter(x, 501, mode="nearest"))
    assert step.memory_analysis().temp_size_in_bytes <= 16 * x.nbytes


@pytest.mark.parametrize("stride", [1, 4])
def test_a_long_median_with_dilation(stride):
    rng = sampling.generator("dilated")
    options = {"kernel_size": 52, "stride": stride, "padding": "CAUSAL", "axes": 0, "dilation": 6}
    assert_agrees("median_pool", options, [sampling.ties(rng, (400,), "float32")], rng, None)


def test_a_long_median_has_a_gradient_for_a_symbolic_length():
    step = jax.jit(with_gradient(lambda x: jaxpool.median_pool(x, 61, 2, "SAME", axes=0)))
    program = jax.export.export(step)(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f4"))
    x = sampling.distinct(sampling.generator("symbolic"), (70,))
    assert_answers(program.call(x), oracle.median_pool(x, 61, 2, "SAME", axes=0))
    image = jax.ShapeDtypeStruct(jax.export.symbolic_shape("h, w"), "f4")
    with pytest.raises(ValueError, match="concrete length"):
        jax.export.export(jax.jit(lambda x: jaxpool.median_pool(x, 9, 1, "SAME", axes=(0, 1))))(
            image
        )


@pytest.mark.parametrize("p", [3, 17, 1025])
def test_infinities_under_an_odd_power_as_in_torch(p):
    x = np.float32([[-inf, 1, -inf, inf]])
    assert_equal(jaxpool.lp_pool1d(x, p, 2), np.float32([[inf, nan]]))


@pytest.mark.parametrize("p", [0.5, 1.5])
def test_jet_reads_a_norm_and_refuses_the_others(p):
    x, ones = np.float32([3, 4]), jnp.ones(2)
    with jax.numpy_dtype_promotion("standard"):
        _, (slope,) = jet(lambda x: jaxpool.lp_pool(x, 2, axes=0, p=p), (x,), ((ones,),))
    assert_close(slope, oracle.lp_pool(x, 2, axes=0, p=p).jvp(ones))
    with pytest.raises(NotImplementedError, match="median_pool"):
        jet(lambda x: jaxpool.median_pool(x, 2, axes=0), (x,), ((ones,),))


def test_a_power_mean_leaves_the_range_only_with_its_result():
    for p in (3, 2.5, jnp.float32(0.01), 1e39):
        assert whole("gem_pool", [LARGEST, LARGEST], p=p)[0] == close(LARGEST, 1e-5)
        assert whole("gem_pool", [1e-37, 1e-37], p=p, eps=0)[0] == close(1e-37, 1e-5)
    assert whole("gem_pool", [nan, 2], where=False) == (0, [0, 0])
    assert whole("gem_pool", [-5, 0], eps=0.5) == (close(0.5), [0, 0])


def exact_power_mean(cells, p):
    p = Decimal(p) or Decimal("1e-12")
    return (sum(Decimal(float(cell)) ** p for cell in cells) / len(cells)) ** (1 / p)


@pytest.mark.parametrize("p", [-40, -1, -1e-3, 0, 1e-6, 0.031, 0.032, 0.3, 3, 200])
def test_training_may_take_the_power_anywhere(p):
    x, p = np.float32([0.02, 0.5, 3, 40]), np.float32(p)
    value, (gradient, slope) = learn(x, p)
    step = Decimal("1e-5")
    above, below = (exact_power_mean(x, Decimal(float(p)) + each) for each in (step, -step))
    expected = float(exact_power_mean(x, float(p)))
    assert value == close(expected, 1e-5)
    assert slope == close(float((above - below) / 2 / step), 3e-4)
    np.testing.assert_allclose(
        gradient, (np.float64(x) / expected) ** (float(p) - 1) / 4, 1e-4, 1e-30
    )


@jax.jit
@functools.partial(jax.value_and_grad, argnums=(0, 1))
def learn(x, p):
    return jaxpool.gem_pool(x, axes=0, p=p)[0]


def test_a_power_for_each_channel_has_second_derivatives():
    x, p = abs(sampling.distinct(sampling.generator("p"), (5, 2))), np.float32([0.7, 3])

    def naive(x, p):
        return jnp.sum(jnp.mean(x ** p[None], 0) ** (2 / p))

    def ours(x, p):
        return jnp.sum(jaxpool.gem_pool(x, axes=0, p=p) ** 2)

    hessians = (jax.tree.leaves(jax.jit(jax.hessian(f, (0, 1)))(x, p)) for f in (ours, naive))
    for actual, expected in zip(*hessians, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-5)


@pytest.mark.parametrize("route", ["cpu", "cuda"])
@pytest.mark.parametrize(("size", "stride"), [(2, 2), (2, 1), ((3, 2), 1), ((1, 40), 1)])
def test_a_blur_of_large_cells_does_not_overflow(size, stride, route):
    x = np.float32([-1e38, 3e38])[:, None, None] * np.ones((4, 4), np.float32)
    options = {"kernel_size": size, "stride": stride, "axes": (1, 2), "boundary": "wrap"}
    step = jax.jit(with_gradient(lambda x: jaxpool.blur_pool(x, **options)))
    assert_answers(step(x), oracle.blur_pool(x, **options))


@pytest.mark.parametrize("size", [1, 4, 40])
def test_a_blur_has_binomial_weights(size):
    impulse = np.float32(np.arange(2 * size - 1) == size - 1)
    weights = [math.comb(size - 1, j) / 2 ** (size - 1) for j in range(size)]
    np.testing.assert_allclose(jaxpool.blur_pool(impulse, size, 1, 0, axes=0), weights, 1e-6)
    rng = sampling.generator(size)
    options = {"kernel_size": (size, 2), "axes": (1, 0), "boundary": (None, "reflect")}
    assert_agrees("blur_pool", options, [sampling.distinct(rng, (3, 9))], rng, None)
