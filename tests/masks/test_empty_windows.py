"""`empty_value` fills the windows that have no cell, and no others."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool


def test_an_empty_value_keeps_nan_from_the_next_layers_gradient():
    x, valid = np.float32([1, 2, 3, 4]), np.arange(4) < 2

    def loss(weight, empty_value):
        y = jaxpool.max_pool(x, 2, axes=0, where=valid, empty_value=empty_value)
        return jnp.where(valid[::2], weight * y, 0).sum()

    assert np.isnan(jax.grad(loss)(1.0, None))
    assert jax.grad(loss)(1.0, 0) == 2


def test_a_window_that_holds_the_worst_value_is_not_empty():
    x, mask = np.float32([-np.inf, 5]), np.array([True, False])
    assert jaxpool.max_pool(x, 1, axes=0, where=mask, empty_value=3).tolist() == [-np.inf, 3]
    assert jaxpool.max_pool(x, 1, 1, 1, axes=0, empty_value=3).tolist() == [3, -np.inf, 5, 3]
