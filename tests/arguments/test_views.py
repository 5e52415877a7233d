"""A view of a NumPy array gives what its contiguous copy gives.

JAX copies an array on its way to a kernel. Only the checks of values read the view itself.
"""

import numpy as np
import pytest

import jaxpool
from tests.support.agreement import assert_equal
from tests.support.refusals import refused

# Each makes a (2, 3) view of a (6, 6) array. It holds the cell (0, 0), and not the cell (5, 5).
VIEWS = {
    "transposed": lambda base: base[:3, :2].T,
    "reversed": lambda base: base[1::-1, 4::-2],
    "broadcast": lambda base: np.broadcast_to(base[0, :3], (2, 3)),
}


def unpool(x, indices):
    return jaxpool.max_unpool(x, indices, output_size=4, axes=1)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_the_checks_read_only_the_cells_of_a_view(view):
    cells = np.arange(36, dtype=np.int64).reshape(6, 6)
    places = cells % 4
    x, indices = view(cells), view(places)
    cells[5, 5], places[5, 5] = 2**40, 99
    assert_equal(unpool(x, indices), unpool(x.copy(), indices.copy()))
    cells[0, 0] = 2**40
    with refused(ValueError, "x", "jax_enable_x64"):
        unpool(x, indices)
    cells[0, 0], places[0, 0] = 0, 99
    with refused(ValueError, "indices", 99):
        unpool(x, indices)
