"""`take_winners` reads the cells that indices name, and summed unpooling is its transpose."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_close, assert_equal


@pytest.mark.parametrize("index_axes", [None, (2, 0, 1)])
def test_winners_are_the_pools_values(index_axes):
    x = sampling.with_nan(sampling.generator("take"), (5, 3, 6), "float32")
    options = {"axes": (2, 0), "index_axes": index_axes, "empty_value": 7}
    values, indices = jaxpool.max_pool(x, 2, 2, 2, return_indices=True, **options)
    assert_equal(jaxpool.take_winners(x, indices, **options), values)


def test_cells_and_indices_broadcast_against_each_other():
    grid, indices = np.float32([10, 11, 12]), np.int32([[2, 2], [0, -1]])
    assert jaxpool.take_winners(grid, indices, axes=1).tolist() == [[12, 12], [10, 0]]
    gradient = jax.grad(lambda x: jaxpool.take_winners(x, indices, axes=-1).sum())(grid)
    assert gradient.tolist() == [1, 0, 2]
    assert jaxpool.take_winners(indices, np.int32([1, 1, 0]), axes=1).tolist() == [
        [2, 2, 2],
        [-1, -1, 0],
    ]


def test_summed_unpooling_is_the_transpose_of_taking():
    indices, values = np.int32([2, 0, 2, -1]), np.float32([1, 2, 4, 8])
    take = jax.linear_transpose(lambda x: jaxpool.take_winners(x, indices, axes=0), jnp.ones(3))
    summed = jaxpool.max_unpool(values, indices, output_size=3, axes=0, repeated="sum")
    assert take(values)[0].tolist() == summed.tolist() == [2, 0, 5]


def test_a_traced_index_out_of_range_gives_nan():
    @jax.jit
    def both(x, indices):
        summed = jaxpool.max_unpool(x, indices, output_size=2, axes=1, repeated="sum")
        return jaxpool.take_winners(x, indices, axes=1), summed

    taken, summed = both(np.float32([[1, 2], [3, 4]]), np.int32([[1, -2], [1, 1]]))
    assert_equal(taken, np.float32([[2, np.nan], [4, 4]]))
    assert_equal(summed, np.float32([[np.nan, np.nan], [0, 7]]))


def test_global_pools_drop_their_axes():
    x = sampling.distinct(sampling.generator("global"), (2, 3, 4))
    values, indices = jaxpool.global_max_pool(x, axes=(0, 2), return_indices=True)
    assert_equal(values, x.max((0, 2)))
    assert_equal(indices, x.swapaxes(0, 1).reshape(3, 8).argmax(1).astype(np.int32))
    assert_close(jaxpool.global_avg_pool(x, axes=range(3)), x.mean())
    with pytest.raises(ValueError, match="keepdims=True"):
        jaxpool.take_winners(x, indices, axes=(0, 2))
    values, indices = jaxpool.global_max_pool(x, axes=(0, 2), return_indices=True, keepdims=True)
    assert_equal(jaxpool.take_winners(x, indices, axes=(0, 2)), values)
