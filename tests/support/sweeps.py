"""Checks one random call of a sweep against the oracle, on several kinds of data."""

import math

import jax
from hypothesis import note

from tests.support import sampling
from tests.support.agreement import assert_agrees, loses_nan_here

BINS = ["few_cells", "many_cells", "upsampling"]
ORDERED = [sampling.distinct, sampling.ties, sampling.with_nan, sampling.lowest, sampling.highest]


def check(name, shape, dtype, options, rng, route, kinds, values_only=()):
    note(f"{name}({dtype}{list(shape)}, **{options})")
    if kinds is ORDERED and math.prod(shape) > 2000 and loses_nan_here(route):
        kinds = [kind for kind in kinds if kind is not sampling.with_nan]
    inputs, others = ([kind(rng, shape, dtype) for kind in group] for group in (kinds, values_only))
    with jax.enable_x64(dtype.endswith("64") or bool(rng.random() < 0.1)):
        assert_agrees(name, options, inputs, rng, route, others)
