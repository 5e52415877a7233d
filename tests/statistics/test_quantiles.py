"""Quantiles and medians agree with NumPy's, on ties and extreme values, in windows of any size."""

import functools
import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import jaxpool
from jaxpool._backends.xla.quantiles.ranks import ranks_and_weights
from jaxpool._backends.xla.workarounds import Target, target
from jaxpool._geometry.windows import Adaptive
from jaxpool._jobs import Quantile
from tests.statistics.one_window import LARGEST, close, whole
from tests.support import oracle, routes, sampling
from tests.support.agreement import assert_agrees, assert_close, assert_equal
from tests.support.compiling import UNOPTIMIZED, jit_for
from tests.support.steps import assert_answers, quickly, with_gradient

METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
# A window of each kind, and the route that it needs: a network, wavelets, or the native kernels.
short_and_long = pytest.mark.parametrize(
    ("size", "route"), [(11, "cpu"), (101, "cpu"), (101, None)]
)


@short_and_long
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_each_method_equals_numpys_with_and_without_gaps(method, size, route):
    rng, q = sampling.generator(method, size), [0.29, 0.5, 0.7]
    x = sampling.ties(rng, (2, 400), "float32")
    gappy = np.where(rng.random(x.shape) < np.linspace(0, 1.5, 400), nan, x).astype(np.float32)
    pool = functools.partial(jaxpool.quantile_pool, axes=1, q=q, method=method)

    def both(x, gappy):
        return pool(x, size, 1), pool(gappy, size, 1, where=gappy == gappy, empty_value=nan)

    for y, cells, numpys in zip(
        jit_for(route, both)(x, gappy), (x, gappy), (np.quantile, np.nanquantile), strict=True
    ):
        windows = sliding_window_view(cells.astype(float), size, 1)
        assert_close(y, numpys(windows, q, axis=-1, method=method))


WINDOWS = {
    "short": ((3, 14, 12), {"kernel_size": (2, 3), "stride": 1, "padding": 1, "axes": (2, 1)}),
    "26 taps": ((40, 2), {"kernel_size": 26, "stride": 1, "padding": 9, "axes": 0}),
    "dilated": ((400,), {"kernel_size": 52, "stride": 4, "padding": 99, "axes": 0, "dilation": 6}),
    "image": ((13, 2, 20), {"kernel_size": (9, 7), "stride": (1, 2), "padding": 3, "axes": (2, 0)}),
    "wide image": ((5, 2, 45), {"kernel_size": (3, 33), "stride": 2, "padding": 2, "axes": (0, 2)}),
    "columns": ((70, 3), {"kernel_size": (60, 1), "stride": 1, "padding": "SAME", "axes": (0, 1)}),
    "disjoint": (
        (7, 90),
        {"kernel_size": (2, 33), "stride": (3, 35), "padding": 1, "axes": (0, 1)},
    ),
    "four axes": ((4, 4, 4, 4), {"kernel_size": 3, "stride": 1, "axes": (0, 1, 2, 3)}),
    "global": ((2, 9, 8), {"kernel_size": None, "axes": (1, 2)}),
}


@pytest.mark.parametrize(
    ("window", "route"),
    [
        *itertools.product(["short", "image"], routes.WITH_OWN),
        *itertools.product(["dilated", "columns", "global"], ["cpu", None]),
        *itertools.product(["wide image", "disjoint"], ["cuda"]),
        *itertools.product(["26 taps"], ["cpu", "cuda"]),
        ("four axes", None),
    ],
)
def test_values_and_derivatives_agree_with_the_oracle(window, route):
    rng, (shape, options) = sampling.generator(window, route), WINDOWS[window]
    options = options | {"q": (0.1, 0.75) if window in ("short", "image") else 0.3}
    options |= {"where": rng.random(shape) < 0.8} if window != "dilated" else {}
    inputs = [sampling.ties(rng, shape, "float32"), sampling.with_nan(rng, shape, "float32")]
    assert_agrees("quantile_pool", options, inputs, rng, route)


@pytest.mark.parametrize("has_float64", [True, False])
@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_ranks_are_numpys_for_any_count(method, has_float64):
    rng = sampling.generator("counts")
    q = [0, 1, 0.5, 1e-300, 1e-9, 1 - 2**-53, 1 / 3, 2 / 3, *np.arange(1, 100) / 100]
    q += [*rng.random(5), *(0.5 + np.array([1, 2, 3, -0.5, -1]) * 2**-53)]
    large = [rng.integers(2**24, size=999) * 100, rng.integers(2**31 - 1, size=99)]
    last = np.concatenate([np.arange(3000), *large, 2 ** np.arange(31)])
    job = Quantile("", (Adaptive(1, 2**31 - 1, 1),), tuple(map(float, q)), method)
    with target(Target(has_float64=has_float64)):
        find = jax.jit(lambda counts: ranks_and_weights(job, counts, 2, np.dtype("float32")))
        ranks, weights = find(np.int32(last + 1)[None])
    exact = np.multiply.outer(q, last)
    for rank, rounding in zip(ranks, job.roundings, strict=True):
        np.testing.assert_array_equal(rank, getattr(np, rounding)(exact))
    if method == "linear":
        shares = np.where(exact % 1 == 0, 0.5, [1 - exact % 1, exact % 1])
        np.testing.assert_allclose(weights, shares, atol=1e-6)
        assert np.min(weights) > 0


@pytest.mark.parametrize("padding", [0, 60], ids=["short", "long"])
def test_a_median_at_its_edges(padding):
    def median(cells):
        mask = np.arange(len(cells) + padding) < len(cells)
        value, gradient = whole("median_pool", cells + [nan] * padding, where=mask)
        return value, gradient[: len(cells)]

    assert median([LARGEST, 0, LARGEST, inf]) == (LARGEST, [0.5, 0, 0.5, 0])
    assert median([3e38, 0, 2e38, inf]) == (close(2.5e38), [0.5, 0, 0.5, 0])
    assert median([1.4e-38, 0, 1.2e-38, 1]) == (close(1.3e-38), [0.5, 0, 0.5, 0])
    assert median([0, -0.0, 0, 0]) == (0, [0, 0.5, 0.5, 0])
    assert median([5, 1, 5, 5]) == (5, [0.5, 0, 0.5, 0])
    assert median([-inf, -inf, -inf, 3]) == (-inf, [0, 0.5, 0.5, 0])
    assert median([1, 2, 3, -nan]) == (close(nan), [0, 0, 0, 0])
    assert median([1, 2, inf]) == (2, [0, 1, 0])


def test_interpolation_neither_overflows_nor_reads_a_neighbour_of_no_weight():
    quantile = functools.partial(whole, "quantile_pool")
    assert quantile([-LARGEST, LARGEST], q=0.75) == (close(LARGEST / 2), [0.25, 0.75])
    assert quantile([3e38, LARGEST], q=1 - 1e-12)[0] == LARGEST
    assert quantile([1, inf], q=1e-300)[0] == inf
    assert quantile([-inf, 1], q=0.75)[0] == -inf
    assert quantile([-inf, inf], q=0.75)[0] == close(nan)
    assert quantile([-1e10, -1], q=1 - 1e-9)[0] == close(-11)
    assert quantile([inf, 2, 1, 3, inf], q=0.25) == (2, [0, 1, 0, 0, 0])


def test_quantiles_never_cross():
    x = np.float32([[1.7e9, 1.7e9 + 1024], [-1e6 - 1, -1e6], [-1e-3, 7], [1e-37, 2e-37]])
    q = np.linspace(0, 1, 101)
    y = jaxpool.quantile_pool(x, None, axes=1, q=q)[..., 0]
    assert (np.diff(y, axis=0) >= 0).all()
    np.testing.assert_allclose(y[20:], np.quantile(x.astype(float), q[20:], 1), 3e-7)


def test_the_quantiles_of_integers_do_not_overflow():
    x = np.int32([2**31 - 1, 2**31 - 1, -(2**31), 2**31 - 1, -4, -1])
    assert jaxpool.median_pool(x, 2, axes=0).tolist() == [2.0**31, -0.5, -2.5]
    assert jaxpool.quantile_pool(x, 2, axes=0, q=0.25).tolist() == [2.0**31, -(2.0**30), -3.25]


@short_and_long
@pytest.mark.parametrize("dtype", ["uint32", "int64", "float64", "bfloat16", "int8", "bool"])
def test_a_method_that_gives_a_cell_keeps_all_its_bits(dtype, size, route):
    """The extremes of an integer have the keys that stand for masked cells and NaN elsewhere."""
    rng = sampling.generator(dtype)
    x = rng.standard_normal(150).astype(jnp.dtype(dtype))
    if not oracle.is_float(x.dtype):
        low, high = oracle.limits(x.dtype)
        x = rng.choice(np.array([low, low, low + 1, high - 1, high, high], object), 150).astype(
            dtype
        )
    mask, q = rng.random(150) < 0.7, [0, 0.4, 1]
    pool = functools.partial(jaxpool.quantile_pool, axes=0, q=q, method="higher", where=mask)
    with jax.enable_x64("64" in dtype):
        y = jit_for(route, lambda x: pool(x, size, 1))(x)
    windows = zip(*(sliding_window_view(each, size) for each in (x, mask)), strict=True)
    ranked = [np.array(sorted(cells[kept].tolist()), x.dtype) for cells, kept in windows]
    expected = [cells[np.ceil((len(cells) - 1) * np.array(q)).astype(int)] for cells in ranked]
    assert_equal(y, np.stack(expected, 1))


def test_q_may_come_in_any_static_form():
    x = np.float32([[4, 1, 90, 2, 7]])
    pool = functools.partial(jaxpool.quantile_pool, x, None, axes=1)
    for q in (1, np.float32(1), np.array(1.0), jnp.ones(())):
        assert pool(q=q).tolist() == [[90]]
    for q in ((0, 1), range(2), np.linspace(0, 1, 2), jnp.arange(2.0)):
        assert jax.jit(lambda q=q: pool(q=q))().tolist() == [[[1]], [[90]]]
    assert jaxpool.quantile_pool(np.arange(4), 4, axes=0, q=[0, 0.5]).tolist() == [[0], [1.5]]
    assert pool(q=[0.5]).shape == (1, 1, 1)
    percentiles = np.linspace(0, 1, 101)
    assert_close(pool(q=percentiles), np.quantile(x, percentiles, 1, keepdims=True))


@pytest.mark.parametrize("q", [50, -0.1, nan, [0.5, 2], [], [[0.5]], np.eye(2), "0.5", True, None])
def test_a_bad_q_is_named(q):
    with pytest.raises((TypeError, ValueError), match=r"^q must"):
        jaxpool.quantile_pool(np.ones(4), 2, axes=0, q=q)


def test_a_traced_q_an_unknown_method_and_too_many_cells_are_refused():
    with pytest.raises(TypeError, match="q must be static"):
        jax.jit(lambda q: jaxpool.quantile_pool(np.ones(4), 2, axes=0, q=[0, q]))(0.5)
    with pytest.raises(ValueError, match=r"method must be one of 'linear', .* got 'hazen'"):
        jaxpool.quantile_pool(np.ones(4), 2, axes=0, q=0.5, method="hazen")
    image = jax.ShapeDtypeStruct((2**16, 2**15), np.float32)
    with pytest.raises(ValueError, match=r"limit of 2\*\*31 - 1"):
        jax.jit(lambda x: jaxpool.median_pool(x, 9, axes=(0, 1))).lower(image)


@pytest.mark.parametrize("route", ["cpu", None])
def test_a_long_median_equals_scipys_and_takes_little_scratch(route):
    x = sampling.distinct(sampling.generator("long"), (3000,))
    pool = functools.partial(
        jaxpool.median_pool, kernel_size=501, stride=1, padding="SAME", axes=0, boundary="edge"
    )
    with routes.following(route):
        step = jax.jit(with_gradient(pool)).lower(x).compile(UNOPTIMIZED)
    assert_equal(step(x)[0], ndimage.median_filter(x, 501, mode="nearest"))
    assert step.memory_analysis().temp_size_in_bytes <= 10 * x.nbytes


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
def test_a_cell_that_many_windows_pick_gets_an_accurate_gradient(platform):
    """The expanding minimum of a rising series is its first cell."""
    x = np.arange(30_000, dtype=np.float32)

    def gradient(x):
        pool = functools.partial(jaxpool.quantile_pool, axes=0, q=0, method="lower")
        return jax.vjp(lambda x: pool(x, x.size, 1, "CAUSAL"), x)[1](jnp.full(x.size, 0.1))[0]

    assert jit_for(platform, gradient)(x)[0] == close(3000)


def test_no_scatter_adds_on_a_gpu_where_the_order_would_vary():
    step = jax.jit(with_gradient(lambda x: jaxpool.median_pool(x, 60, 1, axes=0)))

    def adds(platform):
        text = step.trace(np.ones(99, np.float32)).lower(lowering_platforms=(platform,)).as_text()
        return any("add" in body for body in re.findall(r'scatter".*\n.*\n(.*)', text))

    assert (adds("cpu"), adds("cuda")) == (True, False)


def test_a_long_median_has_a_gradient_for_symbolic_lengths():
    options = {"kernel_size": (9, 7), "stride": 2, "padding": "SAME", "axes": (0, 1)}
    step = jax.jit(with_gradient(lambda x: jaxpool.median_pool(x, **options)))
    image = jax.ShapeDtypeStruct(jax.export.symbolic_shape("h, w"), "f4")
    x = sampling.distinct(sampling.generator("symbolic"), (37, 30))
    program = jax.export.export(step)(image)
    assert_answers(quickly(program.call)(x), oracle.median_pool(x, **options))
    unbounded = jax.jit(lambda x: jaxpool.median_pool(x, 9, 1, axes=(0, 1)))
    shape = jax.export.symbolic_shape("h, w", constraints=["h >= 9", "w >= 9"])
    with pytest.raises(ValueError, match="concrete length"):
        jax.export.export(unbounded)(image.update(shape=shape))
