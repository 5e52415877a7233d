"""`output_lengths` gives the length that each row of a padded batch would pool to alone."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.operators import X
from tests.support.refusals import refused
from tests.support.steps import quickly

pytestmark = pytest.mark.usefixtures("unoptimized")
PADDINGS = [0, 1, 4, [(0, 5)], [(3, 0)], "SAME", "CAUSAL"]


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_each_length_is_what_it_would_pool_to_alone(ceil_mode):
    windows = [*itertools.product((1, 2, 5), (1, 3, 7), PADDINGS), (2**70, 2**69, "CAUSAL")]
    options, lengths = {"dilation": 2, "ceil_mode": ceil_mode}, np.arange(20, dtype=np.int8)
    results = quickly(lambda n: [jaxpool.output_lengths(n, *w, **options) for w in windows])(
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


@pytest.mark.parametrize(
    ("lengths", "error"),
    [
        ([3, -1], ValueError),
        (np.int64([2**40]), ValueError),
        ([2.0], TypeError),
        ([1, [2]], TypeError),
        (X, TypeError),
        (None, TypeError),
    ],
)
def test_bad_lengths(lengths, error):
    with refused(error, "lengths"):
        jaxpool.output_lengths(lengths, 2)
