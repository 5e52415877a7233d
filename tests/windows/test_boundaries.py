"""A boundary fills the padding with cells, and `None` is a whole axis."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from scipy import ndimage

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_agrees, assert_close, assert_equal
from tests.support.steps import quickly

pytestmark = pytest.mark.usefixtures("unoptimized")
SCIPY = {
    "wrap": "wrap",
    "reflect": "mirror",
    "symmetric": "reflect",
    "edge": "nearest",
    "constant": "constant",
}
IMAGE = sampling.distinct(sampling.generator("boundaries"), (5, 7))


@pytest.mark.parametrize("boundary", SCIPY)
def test_filters_equal_scipys(boundary):
    size, mode = (3, 4), SCIPY[boundary]
    peers = {
        jaxpool.max_pool: ndimage.maximum_filter,
        jaxpool.min_pool: ndimage.minimum_filter,
        jaxpool.avg_pool: ndimage.uniform_filter,
        jaxpool.var_pool: functools.partial(ndimage.generic_filter, function=np.var),
    }
    options = {"stride": 1, "padding": "SAME_LOWER", "axes": (0, 1), "boundary": boundary}
    results = quickly(lambda x: [pool(x, size, **options) for pool in peers])(IMAGE)
    for result, peer in zip(results, peers.values(), strict=True):
        assert_close(result, peer(IMAGE.astype(float), size=size, mode=mode))
    median = jaxpool.median_pool(IMAGE, (3, 5), **options)
    assert_equal(median, ndimage.median_filter(IMAGE, (3, 5), mode=mode))


@pytest.mark.parametrize("boundary", SCIPY)
@pytest.mark.parametrize("length", [1, 3])
def test_padding_longer_than_the_axis(boundary, length):
    rng = sampling.generator(boundary)
    options = {"kernel_size": 2, "stride": 1, "padding": [(8, 5)], "axes": 0, "boundary": boundary}
    inputs = [kind(rng, (length, 2), "float32") for kind in (sampling.ties, sampling.with_nan)]
    assert_agrees("max_pool", options | {"index_axes": (1, 0)}, inputs, rng, None)


def test_a_tie_goes_to_the_first_tap_and_an_index_names_the_cell_that_was_copied():
    pool = functools.partial(jaxpool.max_pool, axes=0, return_indices=True)
    assert pool(np.int32([7, 0, 7]), 3, 1, 1, boundary="wrap")[1].tolist() == [2, 0, 2]
    assert pool(np.int32([-7, 0, 0]), 3, 1, 1, boundary="constant")[1].tolist() == [-1, 1, 1]


def test_a_constant_is_never_masked_and_is_not_empty():
    options = {"axes": 0, "where": False, "boundary": "constant", "empty_value": 9}
    assert jaxpool.min_pool(np.ones(2), 2, 1, 1, **options).tolist() == [0, 9, 0]


def test_what_ceil_mode_hangs_over_the_padding_stays_absent():
    x, options = np.float32([2, 4, 6, 8]), {"axes": 0, "ceil_mode": True, "boundary": "wrap"}
    assert jaxpool.avg_pool(x, 4, 3, 1, **options).tolist() == [5, np.float32(16 / 3)]
    # The third window would start in the padding, so there is none.
    assert jaxpool.sum_pool(x, 2, 2, [(0, 2)], **options).tolist() == [6, 14]


def test_the_gradients_of_copies_are_added_before_they_are_rounded():
    def pool(x):
        return jaxpool.sum_pool(x, 2, 1, [(2, 1)], axes=0, boundary="edge")

    _, pullback = jax.vjp(pool, jnp.ones(1, jnp.bfloat16))
    assert pullback(jnp.array([256, 1, -256], jnp.bfloat16))[0].tolist() == [2]  # 257 would round


def test_checkify_takes_no_alarm_from_a_copy_of_a_masked_nan():
    def pool(x):
        return jaxpool.avg_pool(x, 3, 1, 1, axes=0, where=x < 9, boundary="edge")

    error, _ = checkify.checkify(pool, checkify.float_checks)(np.float32([1, 2, np.nan]))
    assert error.get() is None


def test_a_maximum_stays_weakly_typed():
    weak = jnp.broadcast_to(1.0, (4,))
    assert jaxpool.max_pool(weak, 2, 1, 2, axes=0, boundary="edge").weak_type
    assert jaxpool.max_pool(weak, 2, 1, 2, axes=0, empty_value=0).weak_type


def test_differentiating_a_fill_changes_no_weak_type():
    def fills(x):
        maxima = jaxpool.max_pool(x, 2, 1, 2, axes=0, empty_value=0)
        return maxima, jaxpool.masked_fill(x, x > 0, 0)

    results = jax.eval_shape(lambda x: jax.jvp(fills, (x,), (x,)), jnp.broadcast_to(1.0, (4,)))
    assert [each.weak_type for each in jax.tree.leaves(results)] == [True, False] * 2


def test_an_axis_too_long_to_find_its_empty_windows_is_refused_while_tracing():
    x = jax.ShapeDtypeStruct((2**31,), np.int8)
    with pytest.raises(ValueError, match="past the int32 limit"):
        jax.eval_shape(lambda x: jaxpool.max_pool(x, 3, 2**20, 1, axes=0, empty_value=0), x)


def test_none_is_the_whole_axis():
    assert_equal(jaxpool.max_pool(IMAGE, None, axes=(0, 1)), IMAGE.max(keepdims=True))
    assert jaxpool.output_shape(IMAGE.shape, (None, 2), axes=(0, 1)) == (1, 3)
    running = jaxpool.sum_pool(IMAGE, None, 1, "CAUSAL", axes=1)
    assert_close(running, IMAGE.cumsum(1))


@pytest.mark.parametrize("name", ["max_pool", "std_pool", "median_pool"])
def test_a_whole_axis_may_have_a_symbolic_length(name):
    def pool(x):
        return getattr(jaxpool, name)(x, None, axes=1)

    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, t"), np.float32)
    expected = getattr(np, name.removesuffix("_pool"))(IMAGE, 1, keepdims=True)
    assert_close(jax.export.export(jax.jit(pool))(x).call(IMAGE), expected)
    with pytest.raises(ValueError, match="concrete length"):
        jax.eval_shape(lambda x: getattr(jaxpool, name)(x, None, 1, 1, axes=1), x)
