"""`lp_pool` and PyTorch's forms of it, at zero, at infinity and near overflow."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.jet import jet
from numpy import float32, inf, nan

import jaxpool
from tests.statistics.one_window import close, whole
from tests.support import oracle
from tests.support.agreement import assert_close, assert_equal
from tests.support.compiling import UNOPTIMIZED
from tests.support.steps import gradient_of_sum, with_gradient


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
    memory = jax.jit(step).lower(x).compile(UNOPTIMIZED).memory_analysis()
    assert memory.temp_size_in_bytes <= 4 * 4 * x.size


@pytest.mark.parametrize("p", [3, 5, 17])
def test_opposite_cells_cancel_under_an_odd_power(p):
    x = np.float32([[0.3, -0.3, -0.7, 0.7, 1e30, -1e30]])
    values, pullback = jax.vjp(lambda x: jaxpool.lp_pool1d(x, p, 2), x)
    assert not values.any()
    assert not pullback(jnp.ones_like(values))[0].any()


@pytest.mark.parametrize("p", [1, 1.5])
def test_a_long_window_of_symbolic_length_keeps_a_lone_nan(p):
    x = np.zeros((64, 4096), np.float32)
    x[:, 5] = nan
    pool = jax.jit(lambda x: jaxpool.lp_pool(x, None, axes=1, p=p, where=x != 0))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("64, n"), "f4")
    assert np.isnan(jax.export.export(pool)(shape).call(x)).all()


@pytest.mark.parametrize("p", [3, 17, 1025])
def test_infinities_under_an_odd_power_as_in_torch(p):
    x = np.float32([[-inf, 1, -inf, inf]])
    assert_equal(jaxpool.lp_pool1d(x, p, 2), np.float32([[inf, nan]]))


@pytest.mark.usefixtures("unoptimized")
@pytest.mark.parametrize("p", [0.5, 1.5])
def test_jet_reads_a_norm_and_refuses_the_others(p):
    x, ones = np.float32([3, 4]), jnp.ones(2)
    with jax.numpy_dtype_promotion("standard"):
        _, (slope,) = jet(lambda x: jaxpool.lp_pool(x, 2, axes=0, p=p), (x,), ((ones,),))
    assert_close(slope, oracle.lp_pool(x, 2, axes=0, p=p).jvp(ones))
    with pytest.raises(NotImplementedError, match="median_pool"):
        jet(lambda x: jaxpool.median_pool(x, 2, axes=0), (x,), ((ones,),))


@pytest.mark.usefixtures("unoptimized")
@pytest.mark.parametrize("p", [0.5, 1, 2, 3, inf])
def test_the_norm_of_zeros_has_a_zero_gradient(p):
    x = np.zeros(4, float32)
    pool = partial(jaxpool.lp_pool, kernel_size=2, axes=0, p=p)
    assert_equal(pool(x), x[:2])
    assert_equal(gradient_of_sum(pool, x), x)


def test_an_odd_norm_takes_absolute_values():
    assert_close(jaxpool.lp_pool(float32([-3, -4]), 2, axes=0, p=3), [91 ** (1 / 3)])


def test_a_norm_overflows_only_where_its_result_does():
    x = float32([3e30, 4e30, 3e-30, 4e-30, 3, 4])
    pool = partial(jaxpool.lp_pool, kernel_size=2, axes=0, p=2)
    np.testing.assert_allclose(pool(x), [5e30, 5e-30, 5], rtol=1e-5)
    assert_close(gradient_of_sum(pool, x), [0.6, 0.8] * 3)
