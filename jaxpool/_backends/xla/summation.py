"""Chooses how to sum cells by their ids, so that the error does not grow with their number.

A scatter adds one cell at a time, and a float32 sum of a million cells would keep two digits. The
first of these ways that fits is taken:

1. One scatter in float64, where the platform makes that cheap.
2. One plain scatter, if the axis is short.
3. The axis is cut into chunks, and each segment gets a sum in each. That is enough if the ids,
   when the program runs, turn out to be spread so evenly that all those sums are short.
4. The sums of `partial_sums.py`, which suit any ids, but take longer to lay out.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.partial_sums import SHORT_SUM, segment_sums
from jaxpool._backends.xla.scatters import by_rows, cell_counts, scattered
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.workarounds import target
from jaxpool._dtypes import cast_count, is_float
from jaxpool._geometry.windows import ceil_div
from jaxpool._reductions import Reduction
from jaxpool._tracing import min_dim
from jaxpool._types import DType, Shape

_CELLS_PER_SUM = 12  # on average in a chunk, so uniformly random ids stay under `SHORT_SUM`
_Sums: TypeAlias = Callable[[Array], Array]


def _in_float64(sums: _Sums, x: Array) -> Array:
    with jax.enable_x64():
        return sums(x.astype(np.float64)).astype(x.dtype)


def _in_parts(tuning: Tuning, ids: Array, axis: int, sizes: Array, x: Array) -> Array:
    return by_rows(functools.partial(segment_sums, tuning), x, ids, axis, sizes)


def _by_chunks_if_even(tuning: Tuning, ids: Array, axis: int, count: int) -> tuple[Array, _Sums]:
    """Returns each segment's size, and a function that sums by chunks, or failing that in parts."""
    length = min_dim(_CELLS_PER_SUM * count, ids.size)
    chunks = ceil_div(ids.size, length)
    places = lax.broadcasted_iota(np.int32, ids.shape, axis)
    rows = lax.div(places, cast_count(length, ids.dtype)) * cast_count(count, ids.dtype) + ids
    rows = jnp.where((ids >= 0) & (ids < count), rows, -1)

    def totals(by_chunk: Array) -> Array:
        if not is_symbolic_dim(chunks) and chunks <= 16:  # a reduction of so few is slow
            return Reduction.SUM.fold(jnp.split(by_chunk, chunks, axis), ())
        shape = *by_chunk.shape[:axis], chunks, count, *by_chunk.shape[axis + 1 :]
        return lax.reduce_sum(by_chunk.reshape(shape), [axis])

    loads = cell_counts(rows, None, axis, chunks * count)
    sizes = totals(loads)
    return sizes, functools.partial(
        lax.cond,
        lax.reduce_max(loads, range(loads.ndim)) <= SHORT_SUM,
        lambda x: totals(scattered(x, rows, axis, chunks * count)),
        functools.partial(_in_parts, tuning, ids, axis, sizes),
    )


def summation(
    tuning: Tuning, shape: Shape, real: DType, ids: Array, axis: int, count: int
) -> tuple[Array, _Sums]:
    """Returns each segment's size, and a function that sums the segments of an array of `shape`.

    That array holds integers, or real or complex numbers with the precision of `real`.
    """
    length, sizes = shape[axis], cell_counts(ids, None, axis, count)
    plain_sums: _Sums = functools.partial(scattered, ids=ids, axis=axis, count=count)
    is_empty = 0 in (*shape, count)
    may_widen = real == np.float32 and target.value.has_float64 and not is_empty
    if may_widen and tuning.scatters_in_float64(math.prod(shape) // ids.size):
        real_sums: _Sums = functools.partial(_in_float64, plain_sums)
    elif is_empty or (not is_symbolic_dim(length) and length <= SHORT_SUM):
        real_sums = plain_sums
    elif ids.size != length:  # each row has its own ids, so devices would have to agree on a branch
        real_sums = functools.partial(_in_parts, tuning, ids, axis, sizes)
    else:
        sizes, real_sums = _by_chunks_if_even(tuning, ids, axis, count)

    def sums(x: Array) -> Array:
        if x.dtype.kind == "c":
            return lax.complex(real_sums(x.real), real_sums(x.imag))
        return real_sums(x) if is_float(x.dtype) else plain_sums(x)

    return sizes, sums
