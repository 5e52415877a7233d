"""Fractional windows come from a key or from samples, and stay inside the input."""

import jax
import numpy as np
import pytest

import jaxpool
from tests.support import oracle
from tests.support.agreement import assert_equal

pytestmark = pytest.mark.usefixtures("unoptimized")
# On a falling ramp the first cell of a window wins, so the indices are the windows' starts.
RAMPS = np.tile(-np.arange(23, dtype=np.float32), (16, 1))
OPTIONS = {"kernel_size": 3, "output_size": 9, "axes": 1}


def starts(**source):
    return np.asarray(
        jaxpool.fractional_max_pool(RAMPS, **OPTIONS, **source, return_indices=True)[1]
    )


def test_the_starts_follow_the_formula():
    assert_equal(starts(samples=np.float32([0.3]))[0], np.int32([0, 3, 5, 8, 10, 13, 15, 18, 20]))


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_a_key_gives_each_plane_its_own_repeatable_windows(make_key):
    drawn = starts(key=make_key(0))
    assert_equal(drawn, starts(key=make_key(0)))
    assert (drawn != starts(key=make_key(1))).any()
    assert (drawn != drawn[0]).any()
    assert (drawn[:, [0, -1]] == [0, 20]).all()
    assert set(np.diff(drawn).flat) == {2, 3}


def test_vmap_over_only_the_key():
    keys = jax.random.split(jax.random.key(0), 2)
    values = jax.vmap(lambda key: jaxpool.fractional_max_pool(RAMPS, **OPTIONS, key=key))(keys)
    assert_equal(values, -np.float32([starts(key=keys[0]), starts(key=keys[1])]))


@pytest.mark.parametrize("sample", [np.nan, -np.inf, -0.7, 1 - 2**-24, 1, 5.3, 1e30, np.inf])
def test_samples_are_clamped(sample):
    samples = np.float32([sample])
    expected = oracle.fractional_max_pool(RAMPS, **OPTIONS, samples=samples)
    assert_equal(starts(samples=samples), expected.indices)


def test_float64_samples_are_not_rounded_to_float32():
    samples = np.float64([0.2 - 1e-12])
    expected = oracle.fractional_max_pool(RAMPS, **OPTIONS, samples=samples)
    assert (expected.indices != starts(samples=np.float32(samples))).any()
    with jax.enable_x64(True):
        assert_equal(starts(samples=samples), expected.indices)


def test_samples_get_a_zero_gradient():
    def total(samples):
        return jaxpool.fractional_max_pool(RAMPS, **OPTIONS, samples=samples).sum()

    assert_equal(jax.grad(total)(np.float32([0.3])), np.float32([0]))
