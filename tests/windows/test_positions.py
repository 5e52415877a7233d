"""The arithmetic on positions is exact in int32, for coefficients of any size."""

import jax
import numpy as np
import pytest

from jaxpool._geometry.positions import line, ramp
from tests.support import sampling

pytestmark = pytest.mark.usefixtures("unoptimized")
POSITIONS = np.int32([0, 1, 2, 999, 46_341, 65_536, 2**24 + 1, 2**30, 2**31 - 2, 2**31 - 1])


def coefficients(bits):
    rng = sampling.generator(bits)

    def number():
        return 1 + int.from_bytes(rng.bytes(16)) % 2**bits

    for _ in range(5):
        slope, denominator = sampling.pick(rng, [1, -1]) * number(), number()
        yield slope, sampling.pick(rng, [1, -1]) * number(), denominator
        # On a whole number, and just under one, where any rounding would show.
        position = int(sampling.pick(rng, POSITIONS))
        yield slope, 3 * denominator - slope * position - sampling.between(rng, 0, 1), denominator


@pytest.mark.parametrize("bits", [3, 20, 31, 32, 33, 70])
@pytest.mark.parametrize("convert", [np.asarray, jax.numpy.asarray], ids=["numpy", "jax"])
def test_lines_and_ramps_match_whole_numbers(convert, bits):
    for slope, intercept, denominator in coefficients(bits):
        exact = [(slope * i + intercept) // denominator for i in POSITIONS.tolist()]
        found = line(convert(POSITIONS), slope, intercept, denominator)
        assert np.asarray(found).view(np.uint32).tolist() == [n % 2**32 for n in exact]
        for top in (3, 2**31 - 1):
            found = ramp(convert(POSITIONS), slope, intercept, denominator, top)
            assert found.tolist() == [min(max(n, 0), top) for n in exact]
