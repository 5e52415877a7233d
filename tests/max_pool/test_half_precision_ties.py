"""Cells that are equal in their own dtype tie, although XLA may have computed them in a wider one.

XLA may skip the rounding between two operations on half-precision floats. A pool must not let it,
or it would tell apart cells that the caller sees as equal. On a GPU, these tests run there.
"""

import functools
import os
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support.agreement import assert_equal
from tests.support.operators import AXES, OPERATORS, RECORD_OF
from tests.support.routes import ROUTES
from tests.support.steps import quickly, with_gradient

POOLS = {name: pool for name, pool in OPERATORS.items() if RECORD_OF[name].compares} | {
    "unpool": OPERATORS["unpool"],
    "global_max": functools.partial(jaxpool.global_max_pool, axes=AXES, return_indices=True),
    "largest_magnitude": functools.partial(jaxpool.lp_pool, kernel_size=2, axes=AXES, p=np.inf),
    "std_with_boundary": lambda x: jaxpool.std_pool(x, 2, 2, 1, axes=AXES, boundary="edge"),
}
# One helper rounds every dtype. So on a CPU, each pool meets one route and dtype, and only a search
# and a statistic meet them all, unless JAXPOOL_EXAMPLES asks for a longer run.
CASES = [
    (route, name, dtype)
    for route, name, dtype in product(ROUTES, POOLS, ["bfloat16", "float16", "float8_e4m3fn"])
    if (route, dtype) == ("cpu", "bfloat16")
    or name in ("min", "largest_magnitude")
    or jax.default_backend() != "cpu"
    or "JAXPOOL_EXAMPLES" in os.environ
]


@pytest.mark.parametrize(("route", "name", "dtype"), CASES)
def test_cells_that_round_alike_tie(route, name, dtype):
    x = np.random.default_rng(0).uniform(5, 7, (1, 2, 5, 6)).astype(dtype)
    step = with_gradient(POOLS[name])
    program = quickly(lambda x: step(jnp.tanh(x)))
    # Each tanh is 1 once it is rounded, and that of 64 is 1 before it is rounded too.
    jax.tree.map(assert_equal, program(x), program(np.full_like(x, 64)))
