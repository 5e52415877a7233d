"""Random calls of `max_unpool` give the oracle's values, VJP and JVP, on each route."""

import pytest
from hypothesis import given

from tests.support import sampling
from tests.support.routes import WITH_OWN
from tests.support.sampling import DTYPES, SEEDS, pick
from tests.support.sweeps import ORDERED, check


@pytest.mark.parametrize("route", WITH_OWN)
@given(seed=SEEDS)
def test_max_unpool(route, seed):
    rng = sampling.generator(route, "unpool", seed)
    shape, options = sampling.unpooling(rng)
    index_dtype = pick(rng, ["int32", "int32", "int8", "int16", "uint8", "uint32"])
    options["indices"] = sampling.unpooling_indices(rng, shape, index_dtype, **options)
    check("max_unpool", shape, pick(rng, DTYPES), options, rng, route, ORDERED)
