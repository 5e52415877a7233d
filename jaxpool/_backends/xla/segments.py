"""The kernels for segments. They scatter from the cells, and gather on the way back."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.argmax import NO_RANK, place_of, ranks
from jaxpool._backends.xla.averages import divided, means
from jaxpool._backends.xla.fusion import plain_barrier
from jaxpool._backends.xla.keys import from_keys, to_keys
from jaxpool._backends.xla.scatters import cell_counts, gathered, positions, scattered
from jaxpool._backends.xla.summation import summation
from jaxpool._backends.xla.sums import weighed
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.winners import comparable_cells
from jaxpool._backends.xla.workarounds import scatter_drops_nan, unfolded
from jaxpool._dtypes import accumulator, from_comparable, is_float, mean_dtype, summands
from jaxpool._jobs import Average, Collect, Job, Sum, Winners
from jaxpool._reductions import Reduction
from jaxpool._types import DType


def _checked(job: Job, ids: Array) -> tuple[int, int, Array]:
    """Returns the axis, the number of segments, and int32 ids. An id out of range stays so."""
    (segments,) = job.plan
    narrow = ids if ids.dtype == np.int32 else positions(ids, segments.outputs)[0]
    return segments.axis, segments.outputs, narrow


def _maxima_by_keys(x: Array, ids: Array, axis: int, count: int) -> Array:
    keys = scattered(to_keys(x), ids, axis, count, Reduction.MAX)
    return from_keys(jnp.maximum(keys, to_keys(lax.full((), -np.inf, x.dtype))), x.dtype)


def find(
    tuning: Tuning, job: Winners, x: Array, ids: Array, mask: Array | None = None
) -> list[Array]:
    # Both passes must see the same cells, rounded to their dtype.
    (axis, count, ids), cells = _checked(job, ids), unfolded(comparable_cells(x, mask, job))
    if scatter_drops_nan() and is_float(cells.dtype):
        is_max = job.reduction is Reduction.MAX  # NaN has the highest key, and wins a minimum too
        values = _maxima_by_keys(cells if is_max else -cells, ids, axis, count)
        values = values if is_max else -values
    else:
        values = scattered(cells, ids, axis, count, job.reduction)
    if not job.searches:
        return [from_comparable(values, x.dtype)]
    places = lax.broadcasted_iota(np.int32, x.shape, axis)
    is_best = cells == gathered(values, ids, axis)
    ranked = ranks(cells, places, is_best if mask is None else is_best & mask)
    lowest = scattered(ranked, ids, axis, count, Reduction.MIN)
    indices = jnp.where(lowest == NO_RANK, -1, place_of(lowest))
    copies = bool(job.index_axes) + job.with_offsets  # a segment's offsets are its indices
    return [from_comparable(values, x.dtype), *[indices] * copies]


def collect(tuning: Tuning, job: Collect, x: Array, offsets: Array, ids: Array) -> Array:
    (axis, _, ids), shape = _checked(job, ids), job.result_shape(x.shape)
    if 0 in (*x.shape, *shape):
        return lax.full_like(x, 0, shape=shape)
    if not job.transposed:
        offsets = jnp.broadcast_to(offsets, shape)
        return jnp.where(offsets < 0, 0, jnp.take_along_axis(x, offsets, axis, mode="clip"))
    wins = gathered(offsets, ids, axis) == lax.broadcasted_iota(np.int32, shape, axis)
    return jnp.where(wins, gathered(x, ids, axis), 0)


def total(
    tuning: Tuning,
    job: Sum,
    x: Array,
    ids: Array,
    mask: Array | None = None,
    weights: Array | None = None,
    divisors: Array | None = None,
) -> Array:
    """The kernel of `SegmentSum` and `SegmentAverage`."""
    axis, count, ids = _checked(job, ids)
    ids = plain_barrier(ids)  # or XLA would count constant ones, very slowly, while it compiles
    shape = job.result_shape(x.shape) if job.transposed else x.shape
    real = np.finfo(accumulator(mean_dtype(job.dtype))).dtype
    sizes, sums = summation(tuning, shape, real, ids, axis, count)
    if isinstance(job, Average) and divisors is None:
        present = sizes if mask is None else cell_counts(ids, mask, axis, count)
        divisors = jnp.maximum(present, 1).astype(real)
    if job.transposed:
        x = summands(x, None, job.dtype)
        x = x if divisors is None else divided(x, divisors, rounds_once=False)
        gradient = gathered(tuning.materialize(x), ids, axis, "fill")
        return weighed(job, gradient, mask, weights, job.dtype).astype(job.dtype)

    def add_up(dtype: DType) -> Array:
        return sums(weighed(job, x, mask, weights, dtype))

    if divisors is None:
        return add_up(job.dtype).astype(job.dtype)
    return means(tuning, job, x, add_up, divisors)
