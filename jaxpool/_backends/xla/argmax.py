"""Finds the winner of each window: the last NaN, or if there is none, the first best cell."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.fusion import in_one_loop
from jaxpool._backends.xla.pipelines import stages_for
from jaxpool._backends.xla.stage import Stage
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._dtypes import cast_count, is_float
from jaxpool._geometry.bins import Geometry, offset_strides, real_taps
from jaxpool._geometry.limits import offset_dtype
from jaxpool._geometry.windows import resized
from jaxpool._jobs import Winners
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, HostArray, Shape

NO_RANK = np.int32(np.iinfo(np.int32).max)


def no_winner(dtype: DType) -> HostArray:
    """Returns the offset that marks an empty window."""
    return Reduction.MIN.identity(dtype)


class _Candidate(NamedTuple):
    value: Array
    offset: Array


# Jitted, so that the program holds one copy of it for all the taps.
@functools.partial(jax.jit, static_argnums=(0, 1))
def _argmax_combine(
    reduction: Reduction, selects: bool, earlier: _Candidate, later: _Candidate
) -> _Candidate:
    wins = (lax.gt if reduction is Reduction.MAX else lax.lt)(later.value, earlier.value)
    if is_float(later.value.dtype):
        # XLA would run a plain test for NaN on the whole input, in a kernel of its own.
        is_number = lax.le(later.value, lax.full_like(later.value, np.inf))
        wins = lax.bitwise_or(wins, lax.bitwise_not(is_number))
    if selects:
        return _Candidate(*map(functools.partial(lax.select, wins), later, earlier))
    # A later candidate that wins never has the lower offset.
    offset = lax.mul(lax.convert_element_type(wins, later.offset.dtype), later.offset)
    value = reduction.combine(earlier.value, later.value)
    return _Candidate(value, lax.max(earlier.offset, offset))


def _argmax_along(reduction: Reduction, candidates: _Candidate, axes: Axes) -> _Candidate:
    """Returns the winner along stacked `axes`, by plain reductions, which may run in any order."""
    (values, offsets), last = candidates, no_winner(candidates.offset.dtype)
    best = reduction.fold([values], axes)
    # The lowest rank wins, so NaNs count from the end.
    others = jnp.where(jnp.isnan(values), last - offsets, last)
    rank = jnp.where(values == jnp.expand_dims(best, axes), offsets, others).min(axes)
    return _Candidate(best, jnp.where(jnp.isnan(best), last - rank, rank))


def _argmax_stage(
    tuning: Tuning,
    stage: Stage,
    reduction: Reduction,
    selects: bool,
    candidates: _Candidate,
    fallback: Array | None = None,
) -> _Candidate:
    """Returns the winners of one stage. Where none beats the padding, the offset is `fallback`."""
    x, inner = candidates
    combine = functools.partial(_argmax_combine, reduction, selects)

    def winners(values: list[Array], offsets: list[Array], fallback: Array | None) -> _Candidate:
        firsts = [cast_count(span.first, inner.dtype) for span in stage.tap_ranges()]
        winner = functools.reduce(combine, map(_Candidate, values, map(lax.add, offsets, firsts)))
        if stage.tap_axes:
            winner = _argmax_along(reduction, winner, stage.tap_axes)
        if fallback is None:
            return winner
        worst = reduction.identity(x.dtype).astype(winner.value.dtype)
        offset = lax.select(lax.eq(winner.value, worst), fallback, winner.offset)
        return _Candidate(winner.value, offset)

    values = tuning.taps_to_compare(stage, reduction, x)
    # Before the first stage, every offset is the same zero.
    zeros = [] if inner.ndim else [lax.broadcast(inner, values[0].shape)] * len(values)
    arrays = values, zeros or stage.taps(inner, 0), fallback
    if tuning.shares_a_loop(stage, x.shape):
        best, offsets = in_one_loop(winners, *arrays)
    elif tuning.loops_for_each_result and not stage.tap_axes:
        # A plain maximum is then the cheaper way to the values. Stacked taps take one anyway.
        best, offsets = tuning.best_values(stage, reduction, x), winners(*arrays).offset
    else:
        best, offsets = winners(*arrays)
    return _Candidate(best.astype(x.dtype), offsets)


def _argmax(
    tuning: Tuning, geometry: Geometry, reduction: Reduction, x: Array, fallback: Array
) -> _Candidate:
    *early, last = stages_for(Task.ARGMAX, tuning, geometry, x.shape)
    candidates = _Candidate(x, lax.full_like(x, 0, fallback.dtype, shape=()))
    selects = tuning.selects_winners(geometry, x.shape)
    for stage in early:
        winners = _argmax_stage(tuning, stage, reduction, selects, candidates)
        candidates = tuning.materialize(winners)
    return _argmax_stage(tuning, last, reduction, selects, candidates, fallback)


def _first_real_offsets(geometry: Geometry, shape: Shape, dtype: DType) -> Array:
    taps = [real_taps(window, len(shape)) for window in geometry]
    offsets = lax.full(shape, 0, dtype)
    for (first, _), stride in zip(taps, offset_strides(geometry), strict=True):
        offsets = lax.add(offsets, cast_count(first, dtype) * cast_count(stride, dtype))
    for _, cells in taps:
        if not (isinstance(cells, int | np.ndarray) and np.all(cells)):
            offsets = jnp.where(cells != 0, offsets, no_winner(dtype))
    return offsets


def search(
    tuning: Tuning, job: Winners, geometry: Geometry, x: Array, mask: Array | None
) -> _Candidate:
    """Returns each winner and its offset. The masked cells of `x` must hold the worst value."""
    # Where nothing beats the padding, all the unmasked cells tie, and the first of them wins.
    shape = resized(x.shape, {window.axis: window.outputs for window in geometry})
    dtype = offset_dtype(job.plan)
    if mask is None:
        first_real = _first_real_offsets(geometry, shape, dtype)
    else:
        nothing = jnp.full(shape, no_winner(dtype))
        _, first_real = _argmax(tuning, geometry, Reduction.MAX, mask.astype(np.uint8), nothing)
    return _argmax(tuning, geometry, job.reduction, x, first_real)


def ranks(cells: Array, places: Array, is_best: Array) -> Array:
    """Ranks cells so that a minimum finds the winner, in whatever order it meets them."""
    return jnp.where(cells != cells, ~places, jnp.where(is_best, places, NO_RANK))


def place_of(rank: Array) -> Array:
    return jnp.maximum(rank, ~rank)
