"""A route is chosen when a program is lowered, and a test can name the one that it wants."""

import itertools

import jax
import numpy as np
import pytest

from tests.support import routes
from tests.support.operators import OPERATORS
from tests.support.steps import with_gradient

X = jax.ShapeDtypeStruct((1, 2, 16, 16), np.float32)


def operations(lowered):
    """Returns the program without its constants' text, or the names of its functions."""
    return [word for word in lowered.as_text().split() if word.strip('"').startswith("stablehlo.")]


@pytest.mark.parametrize("name", ["max", "avg"])
def test_the_routes_of_one_function_lower_differently(name):
    step, programs = jax.jit(with_gradient(OPERATORS[name])), []
    for route in routes.ROUTES:
        with routes.following(route):
            programs.append(operations(step.lower(X)))
    assert all(first != second for first, second in itertools.combinations(programs, 2))


@pytest.mark.parametrize("platform", routes.ROUTES)
def test_a_named_route_is_the_one_that_its_platform_takes(platform):
    step = jax.jit(with_gradient(OPERATORS["max"]))

    def lowered(platform):
        return operations(step.trace(X).lower(lowering_platforms=(platform,)))

    own, other = lowered(platform), "cuda" if platform == "tpu" else "tpu"
    with routes.following(routes.INSTRUCTION_SETS[-1] if platform == "cpu" else platform):
        assert lowered(platform) == own
    with routes.following(other):
        assert lowered(platform) != own


def test_the_fixture_gives_a_test_its_route(route):
    text = jax.jit(with_gradient(OPERATORS["max"])).lower(X).as_text()
    assert ("select_and_scatter" in text) == (route == "tpu")
    assert ("stablehlo.while" in text) == (route == "cpu")


@pytest.mark.parametrize("name", OPERATORS)
def test_every_route_has_the_same_jaxpr(name):
    jaxprs = set()
    for route in routes.ROUTES:
        with routes.following(route):
            jaxprs.add(str(jax.make_jaxpr(with_gradient(OPERATORS[name]))(X)))
    (jaxpr,) = jaxprs
    assert "platform" not in jaxpr
