"""Helps to time one of jaxpool's pools against the same pool written by hand."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.report import OURS
from benchmarks.timing import compiled

BY_HAND = "by hand"
LAYOUTS = "last", "first"


def drawn_input(shape, layout):
    x = jax.random.uniform(jax.random.key(0), shape, minval=0.1, maxval=2)
    axes = tuple(range(2, len(shape)))
    return (jnp.moveaxis(x, 1, -1), tuple(a - 1 for a in axes)) if layout == "last" else (x, axes)


def scratch_of(function, *arrays):
    """Returns the scratch memory of `function`, as a multiple of its first argument's size."""
    memory = jax.jit(function).lower(*arrays).compile().memory_analysis()
    return memory.temp_size_in_bytes / arrays[0].nbytes


def checked_steps(pools, x, *parameters, gradient=True):
    """Compiles `pools` and checks that they agree. Returns their calls, and jaxpool's scratch."""

    def step(pool, x, cotangent, *parameters):
        y, pullback = jax.vjp(pool, x, *parameters)
        return y, *pullback(cotangent)

    y = jax.eval_shape(pools[OURS], x, *parameters)
    arrays = (x, jnp.ones(y.shape), *parameters) if gradient else (x, *parameters)
    functions = {k: functools.partial(step, p) if gradient else p for k, p in pools.items()}
    steps = {name: compiled(function, *arrays) for name, function in functions.items()}
    for each in steps.values():
        values = [jax.tree.leaves(call.run())[0] for call in (each, steps[OURS])]
        np.testing.assert_allclose(*values, 1e-3, 1e-2)
    return steps, scratch_of(functions[OURS], *arrays)
