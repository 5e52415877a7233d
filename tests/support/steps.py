"""A value-and-gradient step around a call, for tests that compile it in their own way."""

import jax

from tests.support.agreement import assert_close, assert_equal
from tests.support.compiling import QUICKLY


def with_gradient(function):
    """Returns a step that gives values, indices or None, and the gradient of `sum(y**2) / 2`."""

    def step(x, *others):
        def pair(x):
            result = function(x, *others)
            return result if isinstance(result, tuple) else (result, None)

        values, pullback, indices = jax.vjp(pair, x, has_aux=True)
        return values, indices, pullback(values)[0]

    return step


def assert_answers(results, answer):
    """Compares the results of a `with_gradient` step with the oracle's answer."""
    values, indices, gradient = results
    assert_close(values, answer.values, "values")
    assert_close(gradient, answer.vjp(answer.values), "gradient")
    if indices is not None:
        assert_equal(indices, answer.indices, "indices")


def gradient_of_sum(f, x):
    return jax.jit(jax.grad(lambda x: f(x).sum()))(x)


def quickly(function):
    return jax.jit(function, compiler_options=QUICKLY)
