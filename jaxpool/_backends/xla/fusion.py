"""Steers XLA's fusion, which otherwise recomputes an array for every tap or result that uses it."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax import Array, lax

Arrays = TypeVar("Arrays")  # any pytree of arrays


def _changed(x: Array) -> Array:
    return lax.bitwise_not(x) if x.dtype == np.bool_ else lax.add(x, x)


def loop_barrier(x: Arrays) -> Arrays:
    """Materializes `x` on a CPU, where XLA fuses through `optimization_barrier`.

    Nothing fuses into a loop, and one that never runs leaves its carry in place, where a `cond`
    would copy it. The predicate depends on no data, so it needs no collective.
    """
    never = lax.optimization_barrier(False)
    return lax.while_loop(lambda _: never, functools.partial(jax.tree.map, _changed), x)


def plain_barrier(x: Arrays) -> Arrays:
    """Hides `x` from the optimizer. An accelerator, where a loop waits for the host, stores it."""
    return lax.optimization_barrier(x)  # type: ignore[no-any-return]


def _only_second(pairs: Array) -> Array:
    is_second = lax.eq(lax.broadcasted_iota(np.int32, pairs.shape, pairs.ndim - 1), np.int32(1))
    return lax.select(is_second, pairs, lax.full_like(pairs, 0))


@jax.jit  # so that the program holds one copy of it for all the taps
def _paired(array: Array) -> Array:
    return _only_second(lax.broadcast_in_dim(array, (*array.shape, 2), range(array.ndim)))


def in_one_loop(kernel: Callable[..., Arrays], *arrays: object) -> Arrays:
    """Computes all the results of an elementwise `kernel` in one pass.

    On a CPU each result gets a loop of its own, except those of a reduction. So every cell is
    paired with a zero along a new last axis, and the pairs are summed. LLVM folds the zeros away.
    """
    results = jax.tree.map(_only_second, kernel(*jax.tree.map(_paired, arrays)))
    zeros = jax.tree.map(lambda result: np.zeros((), result.dtype), results)
    last = jax.tree.leaves(results)[0].ndim - 1
    sums: Arrays = lax.reduce(results, zeros, functools.partial(jax.tree.map, lax.add), [last])
    return sums
