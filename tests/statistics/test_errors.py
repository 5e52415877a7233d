"""The arguments that only the statistics take are checked."""

import numpy as np
import pytest

from tests.support.refusals import call, refused


@pytest.mark.parametrize(
    ("name", "argument"), [("lp_pool", "p"), ("lp_pool2d", "norm_type"), ("gem_pool", "p")]
)
@pytest.mark.parametrize("value", [0, -1.5, -np.inf, np.nan])
def test_a_power_that_is_not_positive(name, argument, value):
    with refused(ValueError, argument, value):
        call(name, **{argument: value})
