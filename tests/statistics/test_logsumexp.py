"""`logsumexp_pool` near zero, at infinity and over empty windows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf, nan

import jaxpool
from tests.statistics.one_window import LARGEST, whole
from tests.support import sampling
from tests.support.agreement import assert_equal


def padded_pairs(pairs):
    """Returns the log-sum-exp of each pair, by the formula for sliding windows."""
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


def test_log_sum_exp_of_nothing():
    assert whole("logsumexp_pool", [-inf, -inf]) == (-inf, [0, 0])
    assert whole("logsumexp_pool", [nan, nan], where=False) == (-inf, [0, 0])
    assert jaxpool.logsumexp_pool(jnp.ones(1, jnp.float8_e4m3fn), 1, axes=0, where=False) == -448
