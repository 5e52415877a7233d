"""A valid call sets off none of JAX's checks of indices, NaN, infinities or transfers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxpool
from tests.support import sampling
from tests.support.operators import OPERATORS
from tests.support.steps import with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")

X = sampling.distinct(sampling.generator("arrival"), (1, 2, 4, 6))
# One for each kernel, and each kind of window.
FEW = ["max_dilated_masked", "avg_masked", "lp", "adaptive_max", "fractional_max", "unpool"]


def test_an_index_that_means_nothing_raises_no_alarm():
    """The kernels gather out of range on purpose, which is safe only inside a primitive."""

    def alarm(function):
        step = checkify.checkify(with_gradient(function), checkify.index_checks)
        return jax.jit(step)(np.ones(3, np.float32), np.int32([-1, 0, 7]))[0].get()

    assert "out-of-bounds" in alarm(lambda x, ids: jax.ops.segment_max(x, ids, 2))
    assert alarm(lambda x, ids: jaxpool.segment_max_pool(x, ids, 2, axis=0)) is None
    assert alarm(lambda x, ids: jaxpool.max_unpool(x, ids, output_size=8, axes=0)) is None
    assert alarm(lambda x, ids: jaxpool.take_winners(x, ids.clip(max=2), axes=0)) is None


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
