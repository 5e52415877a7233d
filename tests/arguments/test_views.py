"""A view of a NumPy array gives what its contiguous copy gives."""

import numpy as np
import pytest

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.operators import OPERATORS, REFERENCES

# Each arranges a (1, 2, 4, 6) view of a (2, 8, 12, 12) array.
VIEWS = {
    "transposed": lambda base: base[:1, :6, :4, :2].transpose(0, 3, 2, 1),
    "reversed": lambda base: base[:1, 1::-1, 3::-1, 5::-1],
    "strided": lambda base: base[::2, ::4, 1::3, ::2],
    "broadcast": lambda base: np.broadcast_to(base[0, 0, 0, :6], (1, 2, 4, 6)),
    "fortran": lambda base: np.asfortranarray(base[:1, :2, :4, :6]),
}
BASE = sampling.distinct(sampling.generator(), (2, 8, 12, 12))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", OPERATORS)
def test_a_view_as_the_input(name, view):
    x = VIEWS[view](BASE)
    assert not x.flags.c_contiguous
    assert_equal(OPERATORS[name](x), OPERATORS[name](x.copy()))
    assert_close(OPERATORS[name](x), REFERENCES[name](x).values)


@pytest.mark.parametrize("view", VIEWS)
def test_views_as_masks_and_indices(view):
    def results(x, mask, indices):
        return [
            *jaxpool.max_pool(x, 2, axes=(2, 3), where=mask, return_indices=True),
            jaxpool.max_unpool(x, indices, output_size=5, axes=(2, 3)),
            jaxpool.masked_fill(x, mask, 7),
        ]

    views = [VIEWS[view](base) for base in (BASE, BASE > 0, np.int32(abs(BASE) * 9))]
    copies = [array.copy() for array in views]
    for actual, expected in zip(results(*views), results(*copies), strict=True):
        assert_equal(actual, expected)
