"""What a padded batch needs: the pooled lengths, a value for empty windows, and winners' cells."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal

PADDINGS = [0, 1, 4, [(0, 5)], [(3, 0)], "SAME", "CAUSAL"]


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_each_length_is_what_it_would_pool_to_alone(ceil_mode):
    windows = [*itertools.product((1, 2, 5), (1, 3, 7), PADDINGS), (2**70, 2**69, "CAUSAL")]
    options, lengths = {"dilation": 2, "ceil_mode": ceil_mode}, np.arange(20, dtype=np.int8)
    results = jax.jit(lambda n: [jaxpool.output_lengths(n, *w, **options) for w in windows])(
        lengths
    )
    for window, result in zip(windows, results, strict=True):
        alone = [oracle.output_shape((int(n),), *window, axes=0, **options)[0] for n in lengths[1:]]
        assert_equal(result, np.int32([0, *alone]), str(window))


def test_lengths_at_the_limits_of_their_dtype():
    lengths = jnp.int32([2**31 - 1, -5])
    assert jax.jit(lambda n: jaxpool.output_lengths(n, 3, 2, 9))(lengths).tolist() == [2**30 + 8, 0]
    assert jax.jit(lambda n: jaxpool.output_lengths(n, 1, 1, 9))(lengths).tolist() == [2**31 - 1, 0]
    with jax.enable_x64():
        assert jaxpool.output_lengths(np.int64([2**40]), 2).tolist() == [2**39]
    assert jaxpool.output_lengths(7, 2).shape == ()
    assert jaxpool.output_lengths([], 2).shape == (0,)


@pytest.mark.parametrize(
    ("window", "options"),
    [
        ((3, 2, 1), {"count_include_pad": False}),
        ((3, 2, 0), {"ceil_mode": True}),
        ((3, 2, "CAUSAL"), {}),
        ((4, 1, "SAME"), {"count_include_pad": False}),
    ],
)
def test_the_settings_that_the_manual_calls_safe(window, options):
    x, lengths = sampling.distinct(sampling.generator(window), (3, 12)), np.int32([12, 7, 6])
    batch = jaxpool.avg_pool(x, *window, axes=1, where=np.arange(12) < lengths[:, None], **options)
    pooled = jaxpool.output_lengths(lengths, *window, ceil_mode="ceil_mode" in options)
    for row, length, result, count in zip(x, lengths, np.asarray(batch), pooled, strict=True):
        assert_close(
            result[:count], oracle.avg_pool(row[:length], *window, axes=0, **options).values
        )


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
    with pytest.raises(ValueError, match=r"expand_dims\(indices, \(0, 2\)\)"):
        jaxpool.take_winners(x, indices, axes=(0, 2))
    taken = jaxpool.take_winners(x, jnp.expand_dims(indices, (0, 2)), axes=(0, 2))
    assert_equal(taken.ravel(), values)
