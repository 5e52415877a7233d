"""Random calls of every operator give the oracle's values, indices, VJP and JVP, on each route."""

import math

import jax
import pytest
from hypothesis import given, note

from tests.support import sampling
from tests.support.agreement import assert_agrees, loses_nan_here
from tests.support.routes import WITH_NATIVE
from tests.support.sampling import DTYPES, FAMILIES, SEEDS, pick, summable

BINS = ["few_cells", "many_cells", "upsampling"]
ORDERED = [sampling.distinct, sampling.ties, sampling.with_nan, sampling.lowest, sampling.highest]


def check(name, shape, dtype, options, rng, route, kinds, values_only=()):
    note(f"{name}({dtype}{list(shape)}, **{options})")
    if kinds is ORDERED and math.prod(shape) > 2000 and loses_nan_here(route):
        kinds = [kind for kind in kinds if kind is not sampling.with_nan]
    inputs, others = ([kind(rng, shape, dtype) for kind in group] for group in (kinds, values_only))
    with jax.enable_x64(dtype.endswith("64") or bool(rng.random() < 0.1)):
        assert_agrees(name, options, inputs, rng, route, others)


@pytest.mark.parametrize("route", WITH_NATIVE)
@pytest.mark.parametrize("family", FAMILIES)
@given(seed=SEEDS)
def test_max_and_min(route, family, seed):
    rng = sampling.generator(route, "max", family, seed)
    name = pick(rng, ["max_pool", "max_pool", "min_pool"])
    shape, options = sampling.fixed_window(rng, FAMILIES[family])
    options["where"] = sampling.mask(rng, shape)
    options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    check(name, shape, pick(rng, DTYPES), options, rng, route, ORDERED)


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


@pytest.mark.parametrize("route", WITH_NATIVE)
@pytest.mark.parametrize("kind", BINS)
@given(seed=SEEDS)
def test_adaptive_max(route, kind, seed):
    rng = sampling.generator(route, "max", kind, seed)
    shape, options = sampling.adaptive_bins(rng, kind)
    options["where"] = sampling.mask(rng, shape)
    options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    check("adaptive_max_pool", shape, pick(rng, DTYPES), options, rng, route, ORDERED)


@given(seed=SEEDS)
def test_adaptive_avg(route, seed):
    rng = sampling.generator(route, "avg", seed)
    shape, options = sampling.adaptive_bins(rng, pick(rng, BINS))
    options["where"] = sampling.mask(rng, shape)
    dtype = pick(rng, DTYPES)
    check("adaptive_avg_pool", shape, dtype, options, rng, route, summable(dtype))


@given(seed=SEEDS)
def test_fractional_max(route, seed):
    rng = sampling.generator(route, "fractional", seed)
    shape, options, planes = sampling.fractional_window(rng)
    options["samples"] = rng.random(planes).astype(pick(rng, ["float32", "float32", "bfloat16"]))
    options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    check("fractional_max_pool", shape, pick(rng, DTYPES), options, rng, route, ORDERED)


@pytest.mark.parametrize("route", WITH_NATIVE)
@given(seed=SEEDS)
def test_max_unpool(route, seed):
    rng = sampling.generator(route, "unpool", seed)
    shape, options = sampling.unpooling(rng)
    index_dtype = pick(rng, ["int32", "int32", "int8", "int16", "uint8", "uint32"])
    options["indices"] = sampling.unpooling_indices(rng, shape, index_dtype, **options)
    check("max_unpool", shape, pick(rng, DTYPES), options, rng, route, ORDERED)
