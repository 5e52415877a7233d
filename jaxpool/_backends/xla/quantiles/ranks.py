"""Finds the ranks that a quantile reads, and their weights, as `numpy.quantile` does.

Of `n` cells, NumPy reads those whose ranks are next to `(n - 1) * q`. It multiplies in float64, and
that product's own rounding can decide: `100 * 0.29` is just under 29, but `300 * 0.29` is 87.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.workarounds import target
from jaxpool._dtypes import constant
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.positions import high_word
from jaxpool._geometry.windows import ceil_div, resized
from jaxpool._jobs import Quantile
from jaxpool._types import DType, HostArray, Table


def _leading_zeros(first: Array, second: Array) -> Array:
    return lax.clz(first) + jnp.where(first == 0, lax.clz(second), 0)


def _without_float64(last: Array, q: HostArray, dtype: DType) -> tuple[Array, Array]:
    """Returns an even integer and a float whose sum rounds as `last * q` does in float64.

    Twice the product is computed exactly, in fixed point, with three words after the point. Float64
    would round that to an integer if it lies within half a unit in the 53rd bit of one.
    """
    fixed = [ceil_div(a << 97, b) for a, b in map(float.as_integer_ratio, q.ravel().tolist())]
    last, carry, words = last.astype(np.uint32), jnp.zeros((), np.uint32), []
    for shift in range(0, 128, 32):
        factor = np.array([(each >> shift) % 2**32 for each in fixed], np.uint32).reshape(q.shape)
        words.append(last * factor + carry)
        carry = high_word(last, factor) + (words[-1] < carry).astype(np.uint32)
    third, second, first, halves = words
    # `halves` takes `32 - clz` of the 53 bits, so half a unit is this many bits after the point.
    depth = 22 + lax.clz(halves)
    ones = sum(map(lax.population_count, (first, second, third)))
    rounds_up = _leading_zeros(~first, ~second) >= depth
    is_tie = jnp.uint32(ones == 1)  # exactly half a unit rounds to even, as an integer is
    rounds_down = (_leading_zeros(first, second) + is_tie >= depth) & (halves > 0)
    rest = (first.astype(dtype) + second.astype(dtype) * 2.0**-32) * 2.0**-32
    # Any other fraction must not round away beside a number under 4. A TPU's float64 has 48 bits.
    margin = 2.0**-22 if dtype == np.float32 else 2.0**-44
    rest = jnp.clip(rest, margin, 1 - margin)
    rest = jnp.where(rounds_up | rounds_down | (ones == 0), 0, rest)
    halves += rounds_up.astype(np.uint32)
    return (halves // 4 * 2).astype(np.int32), ((halves % 4).astype(dtype) + rest) / 2


def _is_exact_in_float32(job: Quantile) -> bool:
    most = math.prod(window.size for window in resolve(job.plan))
    return not is_symbolic_dim(most) and all(q.as_integer_ratio()[1] * most < 2**24 for q in job.q)


def ranks_and_weights(
    job: Quantile, counts: int | Array, ndim: int, dtype: DType
) -> tuple[list[Table], list[Table]]:
    """Returns an int32 rank and a weight of `dtype` for each of the job's `roundings`.

    No weight is 0. Where two ranks are the same, each has a weight of 1/2. An empty window gets
    the ranks of a window that has one cell.
    """
    xp: Any = jnp if isinstance(counts, Array) else np
    last, q = xp.maximum(counts - 1, 0), np.reshape(job.q, resized((1,) * ndim, {job.q_axis: -1}))
    real = np.float32 if _is_exact_in_float32(job) else np.float64
    start: Any = np.int32(0)
    with jax.enable_x64(jax.enable_x64.value or real is np.float64):
        if xp is np or real is np.float32 or target.value.has_float64:
            rest = last.astype(real) * xp.asarray(q, real)
        else:
            start, rest = _without_float64(last, q, dtype)
        ends = [getattr(xp, rounding)(rest) for rounding in job.roundings]
        weights = [constant(1 / len(ends), dtype)] * len(ends)
        if not job.weighs_evenly:
            shares = (
                abs(end - rest).astype(dtype).clip(np.finfo(dtype).tiny) for end in ends[::-1]
            )
            weights = [xp.where(ends[0] == ends[1], weights[0], share) for share in shares]
        return [start + end.astype(np.int32) for end in ends], weights
