"""Runs a function with each instruction set's kernels, and without them."""

import functools
import os

import jax
import jax.numpy as jnp
import pytest

from tests.support import routes
from tests.support.agreement import assert_equal
from tests.support.compiling import QUICKLY

EXAMPLES = int(os.environ.get("JAXPOOL_EXAMPLES", "2"))


def compiled(route, function, *arrays):
    with routes.following(route):
        lowered = jax.jit(function).lower(*arrays)
    assert ("@jaxpool_" in lowered.as_text()) == (route != "cpu")
    return lowered.compile(QUICKLY)


def on(route, function, *arrays):
    return compiled(route, function, *arrays)(*arrays)


def assert_routes_agree(function, *arrays, check=assert_equal, again=()):
    """`again` holds more values for the first of `arrays`, which reuse the compiled programs."""
    portable = compiled("cpu", function, *arrays)
    for name in routes.native_status().instruction_sets:
        native = compiled(name, function, *arrays)
        for number, first in enumerate([arrays[0], *again]):
            both = (program(first, *arrays[1:]) for program in (native, portable))
            jax.tree.map(functools.partial(check, what=f"{name}, input {number}"), *both)


def refused():
    return pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="does not fit")


def training(pool, with_indices):
    def step(x):
        def pair(x):
            return pool(x, return_indices=True) if with_indices else (pool(x), None)

        y, pullback, indices = jax.vjp(pair, x, has_aux=True)
        # Whole numbers, whose sums are exact in any order.
        cotangent = (jnp.arange(y.size) % 301).reshape(y.shape).astype(y.dtype)
        return y, indices, pullback(cotangent), pair(x) if with_indices else None

    return step
