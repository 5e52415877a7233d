"""Prepares a pool to be timed in jaxpool and in stock JAX, and a copy of as many bytes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks import stock
from benchmarks.timing import compiled
from jaxpool._backends import routes

TRAINING, INFERENCE, INDICES = "value and gradient", "inference", "with indices"
UNPOOLING = "then unpooled, value and gradient"
WITH_GRADIENT = TRAINING, UNPOOLING


def make_input(case):
    return jax.random.normal(jax.random.key(0), case.input.shape, case.dtype)


def make_cotangent(case, kind, job):
    pool = functools.partial(case.pool, kind)
    like = case.input if job == UNPOOLING else jax.eval_shape(pool, case.input)
    return jax.random.normal(jax.random.key(1), like.shape, case.dtype)


def _jax_job(pool, job, x, cotangent):
    if job in WITH_GRADIENT:
        return compiled(stock.with_gradient(pool), x, cotangent)
    return compiled(lambda x: jax.tree.leaves(pool(x)), x)


def _our_pool(case, kind, job, x):
    if job not in (INDICES, UNPOOLING):
        return case.pool(kind, x)
    pair = case.pool(kind, x, return_indices=True)
    if job == INDICES:
        return pair
    return jaxpool.max_unpool(*pair, output_size=case.shape[2:], axes=case.axes)


def ours(case, kind, job, x, cotangent):
    return _jax_job(functools.partial(_our_pool, case, kind, job), job, x, cotangent)


def without_native_kernels(*arguments):
    with routes.following("cpu"):
        return ours(*arguments)


def stock_jax(case, kind, job, x, cotangent):
    has_no_gradient = kind == "max" and job == TRAINING and case.dilation > 1
    is_uneven = case.bins and any(length % case.bins for length in case.shape[2:])
    # An average would count what `ceil_mode` hangs over the end.
    counts_more = kind == "avg" and case.stock_padding != case.padding
    if job in (INDICES, UNPOOLING) or has_no_gradient or is_uneven or counts_more:
        return None
    return _jax_job(functools.partial(case.stock_pool, kind), job, x, cotangent)


def copy(job, x, y):
    """Prepares a copy that reads and writes as many bytes as the job must, as a lower bound."""
    moved = x.nbytes + y.nbytes + 4 * y.size * (job == INDICES)
    moved *= 2 if job in WITH_GRADIENT else 1
    return compiled(jnp.negative, jnp.ones(moved // 8, np.float32))
