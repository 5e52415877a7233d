"""Indices of the wrong dtype, shape or range are refused."""

import numpy as np
import pytest

import jaxpool
from tests.support.operators import INDICES, X
from tests.support.refusals import call, refused, taking


@pytest.mark.parametrize("name", taking("indices"))
def test_bad_indices(name):
    with refused(TypeError, "indices", "float32"):
        call(name, indices=X)
    with refused(ValueError, "indices", INDICES[:, :2].shape):
        call(name, indices=INDICES[:, :2])
    with refused(ValueError, "indices", 1000):
        call(name, indices=INDICES + 1000)


def test_torch_names_take_no_indices_that_broadcast():
    with refused(ValueError, "indices", INDICES[0].shape):
        call("max_unpool2d", indices=INDICES[0])


def test_values_with_their_indices_are_not_an_array():
    pair = jaxpool.max_pool1d(np.ones((1, 4)), 2, return_indices=True)
    with pytest.raises(TypeError, match=r"input .* unpack \(values, indices\)"):
        jaxpool.max_unpool1d(pair, pair[1], 2)
