"""Random calls of the sums and averages give the oracle's values, VJP and JVP, on each route."""

import pytest
from hypothesis import given

from tests.support import sampling
from tests.support.sampling import DTYPES, FAMILIES, SEEDS, pick, summable
from tests.support.sweeps import BINS, check


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=SEEDS)
def test_sum_and_avg(route, family, seed):
    rng = sampling.generator(route, family, seed)
    shape, options = sampling.fixed_window(rng, FAMILIES[family])
    options["where"] = sampling.mask(rng, shape)
    name, dtype = pick(rng, ["sum_pool", "avg_pool", "avg_pool"]), pick(rng, DTYPES)
    if name == "avg_pool":
        options["count_include_pad"] = pick(rng, [False, True])
        options["divisor_override"] = pick(rng, [None, None, None, None, 7, -2])
    check(name, shape, dtype, options, rng, route, summable(dtype))


@given(seed=SEEDS)
def test_adaptive_avg(route, seed):
    rng = sampling.generator(route, "avg", seed)
    shape, options = sampling.adaptive_bins(rng, pick(rng, BINS))
    options["where"] = sampling.mask(rng, shape)
    dtype = pick(rng, DTYPES)
    check("adaptive_avg_pool", shape, dtype, options, rng, route, summable(dtype))
