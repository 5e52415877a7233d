"""Random calls of the maxima give the oracle's values, indices, VJP and JVP, on each route."""

import pytest
from hypothesis import given

from tests.support import sampling
from tests.support.routes import WITH_OWN
from tests.support.sampling import DTYPES, FAMILIES, SEEDS, pick
from tests.support.sweeps import BINS, ORDERED, check


@pytest.mark.parametrize("route", WITH_OWN)
@pytest.mark.parametrize("family", FAMILIES)
@given(seed=SEEDS)
def test_max_and_min(route, family, seed):
    rng = sampling.generator(route, "max", family, seed)
    name = pick(rng, ["max_pool", "max_pool", "min_pool"])
    shape, options = sampling.fixed_window(rng, FAMILIES[family])
    options["where"] = sampling.mask(rng, shape)
    options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    check(name, shape, pick(rng, DTYPES), options, rng, route, ORDERED)


@pytest.mark.parametrize("route", WITH_OWN)
@pytest.mark.parametrize("kind", BINS)
@given(seed=SEEDS)
def test_adaptive_max(route, kind, seed):
    rng = sampling.generator(route, "max", kind, seed)
    shape, options = sampling.adaptive_bins(rng, kind)
    options["where"] = sampling.mask(rng, shape)
    options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    check("adaptive_max_pool", shape, pick(rng, DTYPES), options, rng, route, ORDERED)


@given(seed=SEEDS)
def test_fractional_max(route, seed):
    rng = sampling.generator(route, "fractional", seed)
    shape, options, planes = sampling.fractional_window(rng)
    options["samples"] = rng.random(planes).astype(pick(rng, ["float32", "float32", "bfloat16"]))
    options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    check("fractional_max_pool", shape, pick(rng, DTYPES), options, rng, route, ORDERED)
