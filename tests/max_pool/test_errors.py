"""The arguments that only the maxima take are checked."""

import jax
import numpy as np
import pytest

from tests.support.operators import takes
from tests.support.refusals import VALID, call, refused


@pytest.mark.parametrize("name", [n for n in VALID if takes(n, "index_axes", "return_indices")])
@pytest.mark.parametrize("index_axes", [(1, 2), (2, 3, 3), (2, 3, 4)])
def test_bad_index_axes(name, index_axes):
    with refused(ValueError, "index_axes"):
        call(name, index_axes=index_axes, return_indices=True)


@pytest.mark.parametrize("name", ["fractional_max_pool", "fractional_max_pool2d"])
def test_bad_fractional_arguments(name):
    with refused(ValueError, "output_size"):
        call(name, output_size=(6, 2))
    with refused(ValueError, "samples"):
        call(name, samples=np.zeros((5, 2), np.float32))
    with refused((TypeError, ValueError), "key", "samples"):
        call(name, samples=None)
    with refused((TypeError, ValueError), "key", "samples"):
        call(name, key=jax.random.key(0))


def test_fractional_pooling_needs_a_size_or_a_ratio():
    with refused((TypeError, ValueError), "output_size", "output_ratio"):
        call("fractional_max_pool2d", output_size=None)
