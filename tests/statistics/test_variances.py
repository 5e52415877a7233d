"""`var_pool` and `std_pool` keep their digits far from zero and beside outliers."""

import jax
import numpy as np
import pytest
from numpy import inf

import jaxpool
from tests.statistics.one_window import LARGEST, close, whole
from tests.support import oracle, sampling
from tests.support.agreement import assert_close
from tests.support.steps import quickly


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


@pytest.mark.parametrize(
    ("name", "window"), [("var_pool", (None,)), ("std_pool", (None,)), ("std_pool", (2048, 1024))]
)
def test_an_outlier_costs_the_other_cells_no_digits_of_their_slopes(name, window):
    noise, tangent = np.float32(sampling.generator("outlier").normal(size=(2, 4096)))
    tangent = abs(tangent)  # so that the terms of the JVP do not cancel
    tangent[1500] = 0

    @jax.jit
    def slopes(x, tangent, cotangent):
        _, push = jax.linearize(lambda x: getattr(jaxpool, name)(x, *window, axes=0), x)
        return *jax.linear_transpose(push, x)(cotangent), push(tangent)

    for level, outlier in [(0, 1e6), (50, -1e6), (-50, 1e6), (1e6, 0), (-1e6, 0), (-1e6, 1e6)]:
        x = noise + level
        x[1500] = outlier
        expected = getattr(oracle, name)(x, *window, axes=0)
        ones = np.ones(expected.values.shape, np.float32)
        pulled, pushed = slopes(x, tangent, ones)
        np.testing.assert_allclose(pulled, expected.vjp(ones), 1e-5, 1e-9)
        np.testing.assert_allclose(pushed, expected.jvp(tangent), 1e-5)


def test_the_slopes_of_a_million_cells_with_an_outlier():
    x = np.float32(sampling.generator("million").normal(size=2**20))
    x[5] = 1e6
    deviations = x - x.mean(dtype=float)
    gradient = jax.jit(jax.grad(lambda x: jaxpool.var_pool(x, None, axes=0)[0]))(x)
    np.testing.assert_allclose(np.asarray(gradient) * x.size / 2, deviations, 1e-5, 1e-6)


@pytest.mark.parametrize("size", [100, 301])
def test_windows_across_a_step_cost_the_quiet_ones_no_digits_of_their_slopes(size):
    noise = sampling.generator("step").normal(size=1200)
    x, mask = np.float32(noise + np.repeat([0, 1e6, -1e6], 400)), noise < 1
    gradient = jax.grad(lambda x: jaxpool.std_pool(x, size, 1, axes=0, where=mask).sum())
    expected = oracle.std_pool(x, size, 1, axes=0, where=mask)
    assert_close(quickly(gradient)(x), expected.vjp(np.ones(expected.values.shape)))


@pytest.mark.parametrize("route", ["cpu", "cuda"])
def test_a_variance_that_overflows_both_ways_is_infinite(route):
    x = np.repeat(np.float32([LARGEST, 0, -LARGEST, 0]), [40, 10, 40, 10])
    assert jaxpool.var_pool(x, None, axes=0) == inf
    assert jax.vjp(lambda x: jaxpool.var_pool(x, None, axes=0), x)[0] == inf
    beside_padding = jaxpool.var_pool(np.float32([-1e30, 1e30, 1, 2]), 3, 1, 1, axes=0)
    assert beside_padding.tolist() == [inf, inf, inf, 0.25]


@pytest.mark.parametrize("route", ["cpu", "cuda"])
def test_a_differentiated_deviation_keeps_its_digits_at_the_edges_of_float32(route):
    """A long window's squares are summed about its rounded mean, and corrected afterwards."""
    step = jax.jit(jax.value_and_grad(lambda x: jaxpool.std_pool(x, None, axes=0)[0]))
    noise, ramp = sampling.generator("edges").normal(size=4096), np.arange(4096)
    for cells in [
        np.where(ramp == 7, LARGEST, -LARGEST * (1 - 1e-3 * abs(noise))),
        np.where(ramp == 7, np.nextafter(np.float32(1e6), np.float32(inf)), 1e6),
        2**23 + ramp % 2,
        np.full(4096, 0.1),
    ]:
        x = np.float32(cells)
        assert float(step(x)[0]) == close(x.astype(float).std(), 1e-5)
