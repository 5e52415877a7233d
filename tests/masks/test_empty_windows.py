"""`empty_value` fills the windows that have no cell, and no others."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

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


def test_mapping_over_empty_value_alone_leaves_the_indices_unmapped():
    def pool(fill):
        return jaxpool.max_pool(np.ones(1), 1, 1, 1, axes=0, empty_value=fill, return_indices=True)

    values, indices = jax.jit(jax.vmap(pool, out_axes=(0, None)))(np.float32([7, 8]))
    assert (values.tolist(), indices.tolist()) == ([[7, 1, 7], [8, 1, 8]], [-1, 0, -1])


def test_checkify_tells_a_nan_in_the_input_from_an_empty_value_of_nan():
    def pool(x):
        return jaxpool.max_pool(x, 1, 1, 1, axes=0, empty_value=np.nan)

    checked = jax.jit(checkify.checkify(pool, checkify.float_checks))
    assert checked(np.float32([1]))[0].get() is None
    assert "nan generated" in checked(np.float32([np.nan]))[0].get()
