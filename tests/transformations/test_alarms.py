"""A valid call sets off none of JAX's checks of indices, NaN, infinities or transfers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_equal
from tests.support.operators import OPERATORS
from tests.support.steps import quickly

X = sampling.distinct(sampling.generator("arrival"), (1, 2, 4, 6))
# One for each kernel, and each kind of window.
FEW = ["max_dilated_masked", "avg_masked", "lp", "adaptive_max", "fractional_max", "unpool"]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("window", [(2,), (3, 1, 1), (1, 2, 2)], ids=["tiles", "overlaps", "gaps"])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_pooling_and_unpooling_pass_index_checks(route, window, dtype):
    def round_trip(x):
        values, indices = jaxpool.max_pool(x, *window, axes=1, return_indices=True)
        return jaxpool.max_unpool(values, indices, output_size=4, axes=1)

    x = np.array([[1, 5, 2, 4], [8, 3, 6, 7]], dtype)
    error, restored = quickly(checkify.checkify(round_trip, checkify.index_checks))(x)
    assert error.get() is None
    pooled = oracle.max_pool(x, *window, axes=1)
    expected = oracle.max_unpool(pooled.values, pooled.indices, output_size=4, axes=1)
    assert_equal(restored, expected.values)


@pytest.mark.parametrize("name", FEW)
def test_an_eager_gradient_of_finite_data_raises_no_alarm_and_moves_nothing(name):
    mask = jnp.asarray(np.indices(X.shape).sum(0) % 3 > 0)
    samples = jnp.array([0.3, 0.8])
    pool = {
        "max_dilated_masked": lambda x: jaxpool.max_pool(
            x, 2, 1, axes=(2, 3), where=mask, return_indices=True
        )[0],
        "avg_masked": lambda x: jaxpool.avg_pool(x, 2, 2, 1, axes=(2, 3), where=mask),
        "fractional_max": lambda x: jaxpool.fractional_max_pool2d(x, 2, 3, samples=samples),
    }.get(name, OPERATORS[name])
    x = jnp.asarray(X)
    with jax.debug_infs(), jax.debug_nans(), jax.transfer_guard("disallow"):
        values, pullback = jax.vjp(pool, x)
        (gradient,) = pullback(values)
    assert np.isfinite(gradient).all()
    assert np.any(gradient)
