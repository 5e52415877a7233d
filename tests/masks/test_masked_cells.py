"""A masked cell takes no part in a result, whatever it holds."""

from functools import partial

import numpy as np
import pytest
from numpy import float32, inf, nan

import jaxpool
from tests.support.agreement import assert_close
from tests.support.steps import gradient_of_sum


@pytest.mark.parametrize(
    ("pool", "value", "slopes"),
    [
        (partial(jaxpool.avg_pool, kernel_size=3), 2, [0.5, 0, 0.5]),
        (partial(jaxpool.lp_pool, kernel_size=3, p=2), 10**0.5, [0.1**0.5, 0, 0.9**0.5]),
        (partial(jaxpool.lp_pool, kernel_size=3, p=inf), 3, [0, 0, 1]),
    ],
    ids=["avg", "l2", "linf"],
)
def test_a_masked_nan_reaches_neither_result_nor_gradient(pool, value, slopes):
    x = float32([1, nan, 3])
    pool = partial(pool, axes=0, where=np.array([True, False, True]))
    assert_close(pool(x), [value])
    assert_close(gradient_of_sum(pool, x), slopes)
