"""Without x64, a 64-bit input is narrowed if its values fit 32 bits, and refused if not."""

import jax
import numpy as np
import pytest

import jaxpool
from tests.support.operators import X
from tests.support.refusals import VALID, array_argument, call, refused


@pytest.mark.parametrize("name", [name for name in VALID if name != "output_shape"])
def test_an_input_that_32_bits_cannot_hold(name):
    for value in (np.int64(1700000000000), np.int64(-(2**31) - 1), np.uint64(2**32), -1e39):
        x = np.ones(X.shape, type(value))
        x[1, 2, 3, 4] = value
        with refused(ValueError, array_argument(name), value, "jax_enable_x64"):
            call(name, **{array_argument(name): x})


def test_a_masked_cell_need_not_fit_32_bits():
    x, missing = np.int64([3, -(2**63), 5]), np.array([False, True, False])
    assert jaxpool.avg_pool(x, 3, axes=0, where=~missing).tolist() == [4]
    assert jaxpool.segment_max_pool(x, np.zeros(3, int), 1, axis=0, where=~missing).tolist() == [5]
    assert jaxpool.masked_fill(x, missing, 7).tolist() == [3, 7, 5]
    with refused(ValueError, "x", "jax_enable_x64"):
        jaxpool.avg_pool(x, 3, axes=0, where=missing)


def test_another_array_that_32_bits_cannot_hold():
    with refused(ValueError, "x", "jax_enable_x64"):
        jaxpool.masked_fill(np.int64(2**31), False, 0)
    with refused(ValueError, "p", "jax_enable_x64"):
        call("gem_pool", p=np.array([2**32 + 2]))
    with refused(ValueError, "lengths", "jax_enable_x64"):
        jaxpool.output_lengths(np.array([2**31]), 2)
    with jax.enable_x64():
        wide = jax.numpy.array([2**31, 0])
    with refused(ValueError, "x", "jax_enable_x64"), pytest.warns(UserWarning, match="int64"):
        jaxpool.max_pool(wide, 2, axes=0)


@pytest.mark.parametrize(
    "values", [[-(2**31), 2**31 - 1], [np.nan, -np.inf, np.inf, 1e-300, 3.4028235e38]]
)
def test_64_bits_that_32_can_hold_are_narrowed(values):
    x = np.array(values)
    np.testing.assert_array_equal(jaxpool.max_pool(x, 1, axes=0), jax.numpy.asarray(x))
