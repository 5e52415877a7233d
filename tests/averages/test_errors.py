"""The arguments that only the averages take are checked."""

import pytest

from tests.support.refusals import call, refused


@pytest.mark.parametrize("name", ["avg_pool", "avg_pool2d"])
@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (2.0, TypeError), (True, TypeError)])
def test_a_bad_divisor(name, value, error):
    with refused(error, "divisor_override", value):
        call(name, divisor_override=value)
