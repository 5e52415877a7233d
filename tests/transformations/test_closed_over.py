"""An input that `jit` closes over, which XLA folds as a constant, gives the same answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.operators import OPERATORS, REFERENCES
from tests.support.steps import assert_answers, quickly, with_gradient

X = sampling.distinct(sampling.generator("arrival"), (1, 2, 4, 6))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_an_adaptive_maximum_of_a_closed_over_input(route, dtype):
    x = np.arange(42, dtype=dtype).reshape(1, 6, 7)
    step = with_gradient(lambda x: jaxpool.adaptive_max_pool2d(x, (4, 3), True))
    results = jax.jit(lambda: step(x))()
    assert results[0].ravel()[:4].tolist() == [9, 11, 13, 16]
    assert_answers(results, oracle.adaptive_max_pool(x, (4, 3), axes=(1, 2)))


@pytest.mark.parametrize("name", ["max_disjoint", "lp"])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_a_closed_over_input_that_comes_out_of_a_gather(route, name):
    columns = np.int32([0, 2, 4, 5]).reshape(1, 1, 1, -1)
    x = X * np.float32(4) ** np.arange(6, dtype=np.float32).reshape(1, 1, 1, -1)
    step = with_gradient(OPERATORS[name])
    results = quickly(lambda: step(jnp.take_along_axis(x, columns, 3, mode="clip")))()
    assert_answers(results, REFERENCES[name](x[..., columns.ravel()]))
