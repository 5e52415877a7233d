"""Random calls of `lp_pool` give the oracle's values, VJP and JVP, on each route."""

import math

import pytest
from hypothesis import given

from tests.support import sampling
from tests.support.sampling import DTYPES, FAMILIES, SEEDS, pick, summable
from tests.support.sweeps import check


@pytest.mark.parametrize("powers", [(2, 3, 1.5), (1, 0.5, math.inf)], ids=["smooth", "kinked"])
@given(seed=SEEDS)
def test_lp(route, powers, seed):
    rng = sampling.generator(route, powers, seed)
    shape, options = sampling.fixed_window(rng, pick(rng, list(FAMILIES.values())))
    options |= {"where": sampling.mask(rng, shape), "p": pick(rng, powers)}
    # A kink has no one derivative: at a zero for p <= 1, and at a tie for p = inf.
    smooth = 1 < options["p"] < math.inf
    dtype = pick(rng, DTYPES if smooth else ["float32", "float32", "float64", "int8"])
    kinds = [sampling.distinct, sampling.ties] if smooth else [sampling.distinct]
    check("lp_pool", shape, dtype, options, rng, route, kinds, summable(dtype))
