"""Visits the taps of every bin: a chunk of boxes at a time, and a few taps at each step.

A box's bins all have the same grid of taps, which are numbered in row-major order. If its size
varies, the boxes are sorted by it, and each chunk takes only the steps that its largest needs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.regions import matrix
from jaxpool._backends.xla.regions.tuning import RegionTuning
from jaxpool._dtypes import cast_count
from jaxpool._geometry.windows import ceil_div
from jaxpool._jobs import Regions
from jaxpool._tracing import min_dim
from jaxpool._types import Shape, Table

_LIKELY_TAPS = 128  # in a bin, where the boxes decide
_SHORT_SUM = 32  # this many steps can be added one by one
_State = TypeVar("_State")
_PerBox = TypeVar("_PerBox")  # any tree of arrays that begin with axes of groups and boxes
Grid = tuple[int, int] | tuple[Array, Array]  # the rows and columns of taps in each box's bins


class Taps(NamedTuple):
    """The taps of one step. Each array is `(groups, boxes, taps)`."""

    row: Array
    column: Array
    is_new: Array  # false past a box's last tap, which then repeats


class Chunk(NamedTuple):
    places: Array | None  # the numbers of its boxes, or None for all. Spares are out of range
    grid: tuple[Array, Array]
    steps: int | Array
    taps: int  # at each step

    def of(self, arrays: _PerBox) -> _PerBox:
        if (places := self.places) is None:
            return arrays
        return cast(_PerBox, jax.tree.map(lambda array: matrix.read(array, places), arrays))

    def into(self, results: Array, own: Array) -> Array:
        return own if self.places is None else matrix.write(results, self.places, own)

    def _taps_at(self, step: Array) -> Taps:
        rows, columns = (count[..., None] for count in self.grid)
        taps = lax.broadcasted_iota(np.int32, (*rows.shape[:2], self.taps), 2) + step * self.taps
        real = jnp.maximum(jnp.minimum(taps, rows * columns - 1), 0)
        width = jnp.broadcast_to(jnp.maximum(columns, 1), real.shape)
        return Taps(lax.div(real, width), lax.rem(real, width), taps < rows * columns)

    def fold(self, step: Callable[[_State, Taps], _State], state: _State) -> _State:
        return _repeat(self.steps, lambda number, state: step(state, self._taps_at(number)), state)

    def add_up(self, terms: Callable[[Taps], Array], start: Array) -> Array:
        """Adds up the terms of every step. A long sum goes in runs, to keep its error small."""
        if isinstance(self.steps, int) and self.steps <= _SHORT_SUM:
            return self.fold(lambda total, taps: total + terms(taps), start)
        steps = jnp.asarray(self.steps, np.int32)
        run = jnp.maximum(jnp.sqrt(steps.astype(np.float32)).astype(np.int32), _SHORT_SUM)

        def add_run(number: Array, total: Array) -> Array:
            def add_step(step: Array, part: Array) -> Array:
                return part + terms(self._taps_at(number * run + step))

            left = jnp.minimum(run, steps - number * run)
            return total + _repeat(left, add_step, jnp.zeros_like(total))

        return _repeat((steps + run - 1) // run, add_run, start)


def _int32(count: int | Array) -> Table:
    return cast_count(count, np.dtype(np.int32))


def _repeat(count: int | Array, body: Callable[[Array, _State], _State], state: _State) -> _State:
    if isinstance(count, int) and count == 1:
        return body(jnp.int32(0), state)
    return cast(_State, lax.fori_loop(np.int32(0), _int32(count), body, state))


def likely_reads(job: Regions, shape: Shape, grid: Grid) -> int:
    """Returns how many taps one group reads, which is a guess if the boxes decide it."""
    taps = grid[0] * grid[1] if isinstance(grid[0], int) else _LIKELY_TAPS
    return shape[1] * math.prod(job.layout.output_size) * taps


def _evened(most: int, total: int) -> int:
    """Returns the least length that cuts `total` into as few parts as `most` does."""
    return (
        min_dim(most, total) if is_symbolic_dim(total) else ceil_div(total, ceil_div(total, most))
    )


def over_chunks(
    tuning: RegionTuning,
    job: Regions,
    shape: Shape,
    grid: Grid,
    visit: Callable[[_State, Chunk], _State],
    state: _State,
) -> _State:
    """Passes `state` through `visit` for each chunk of boxes, for a result of `shape`."""
    (groups, boxes), (size, taps) = shape[:2], tuning.step_sizes(job, shape)
    counts: Any = grid[0] * grid[1]
    is_static, size = isinstance(counts, int), _evened(size, boxes)
    taps = _evened(taps, counts) if is_static else taps
    rows, columns = (jnp.broadcast_to(jnp.asarray(n, np.int32), (groups, boxes)) for n in grid)
    if size == boxes:
        most = counts if is_static else counts.max()
        return visit(state, Chunk(None, (rows, columns), ceil_div(most, taps), taps))
    if not is_static:
        _, order = lax.sort_key_val(-counts, lax.broadcasted_iota(np.int32, counts.shape, 1))

    def visit_chunk(number: Array, state: _State) -> _State:
        ranks = lax.broadcasted_iota(np.int32, (groups, size), 1) + number * _int32(size)
        is_spare = ranks >= _int32(boxes)
        places = ranks if is_static else jnp.where(is_spare, ranks, matrix.read(order, ranks))
        own = jnp.where(is_spare, 0, matrix.read(rows, places)), matrix.read(columns, places)
        most: Any = counts if is_static else (own[0] * own[1]).max()
        return visit(state, Chunk(places, own, ceil_div(most, taps), taps))

    return _repeat(ceil_div(boxes, size), visit_chunk, state)
