"""A value-and-gradient step around a call, for tests that compile it in their own way."""

import jax

from tests.support.agreement import assert_close, assert_equal

# XLA still partitions and fuses as ever. It only spends less time on the machine code.
QUICKLY = {"xla_backend_optimization_level": 0}


def with_gradient(function):
    """Gives the values, the indices or None, and the gradient of half the sum of squares."""

    def step(x, *others):
        def pair(x):
            result = function(x, *others)
            return result if isinstance(result, tuple) else (result, None)

        values, pullback, indices = jax.vjp(pair, x, has_aux=True)
        return values, indices, pullback(values)[0]

    return step


def assert_answers(results, answer):
    """Holds what such a step gave against the oracle's answer."""
    values, indices, gradient = results
    assert_close(values, answer.values, "values")
    assert_close(gradient, answer.vjp(answer.values), "gradient")
    if indices is not None:
        assert_equal(indices, answer.indices, "indices")
