"""The medians of windows of any size, by bisection on the bits of their keys.

Each window gathers its cells, and in a backward pass each cell gathers its windows: whichever
gathers is a *reader*. A loop takes the readers in chunks, to gather no more than the input holds.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.scatters import read_rows
from jaxpool._backends.xla.statistics.middles import NOWHERE, Medians, as_windows
from jaxpool._geometry.bins import first_in_step, real_cell_run
from jaxpool._geometry.positions import MOST_POSITIONS, ramp
from jaxpool._geometry.windows import Window, ceil_div, is_whole_axis
from jaxpool._tracing import min_dim
from jaxpool._types import Table


class _Runs(NamedTuple):
    """Along one axis of `length` entries, each reader reads `most` or fewer, `step` apart."""

    readers: int
    length: int
    most: int
    step: int
    first_and_count: Callable[[Array], tuple[Table | int, Table | int]]


def _cells(window: Window) -> _Runs:
    """Returns the cells that each window reads along its axis."""
    if is_whole_axis(window):  # its size may be symbolic
        return _Runs(1, window.length, window.length, 1, lambda _: (0, window.length))
    most = min_dim(window.size, ceil_div(window.length, window.dilation))
    step = min_dim(window.dilation, window.length)
    return _Runs(window.outputs, window.length, most, step, lambda i: real_cell_run(window, i))


def _covers(window: Window) -> _Runs:
    """Returns the windows that each cell reads, which include all that hold it."""
    if is_whole_axis(window):
        return _Runs(window.length, 1, 1, 1, lambda _: (0, 1))

    step = window.period if not window.is_symbolic and window.period < MOST_POSITIONS // 2 else 1

    def run(cells: Array) -> tuple[Table, Table]:
        first, stop = (
            ramp(cells, 1, window.low + window.stride - back, window.stride, window.outputs)
            for back in (window.span, 0)
        )
        skipped = (first_in_step(window, cells) - first) % step if step > 1 else 0
        return first + skipped, (stop - first - skipped - 1) // step + 1

    spanning = min_dim(window.outputs, ceil_div(window.span, window.stride))
    return _Runs(window.length, window.outputs, ceil_div(spanning, step), step, run)


def _in_chunks(
    axes: Sequence[_Runs], visit: Callable[[Array, Array, Array], list[Array]]
) -> list[Array]:
    """Joins the results of `visit(readers, places, is_read)` for all chunks, on their first axis.

    Readers and places are numbered row-major. `places` and `is_read` have axes `(entry, reader)`.
    """
    readers, length, most = map(math.prod, zip(*(runs[:3] for runs in axes), strict=True))
    chunk = 1 if is_symbolic_dim(readers * length) else min(readers, max(readers, length) // most)

    def results_from(start: Array) -> list[Array]:
        numbers = rest = start + lax.iota(np.int32, chunk)
        places, is_read, spacing = jnp.zeros((1, chunk), np.int32), jnp.ones((1, chunk), bool), 1
        for runs in reversed(axes):
            rest, reader = jnp.divmod(rest, runs.readers)
            first, count = (
                jnp.broadcast_to(jnp.asarray(n).astype(np.int32), (1, 1, chunk))
                for n in runs.first_and_count(reader)
            )
            entries = lax.broadcasted_iota(np.int32, (runs.most, 1, 1), 0)
            places = lax.collapse((first + entries * runs.step) * spacing + places[None], 0, 2)
            is_read = lax.collapse((entries < count) & is_read[None], 0, 2)
            spacing *= runs.length
        return visit(numbers, places, is_read)

    def step(number: Array, results: list[Array]) -> list[Array]:
        start = jnp.minimum(number * chunk, readers - chunk)
        pairs = zip(results, results_from(start), strict=True)
        return [lax.dynamic_update_slice_in_dim(whole, part, start, 0) for whole, part in pairs]

    parts = jax.eval_shape(results_from, np.int32(0))
    blank = [lax.full((readers, *part.shape[1:]), 0, part.dtype) for part in parts]
    steps = jnp.asarray(ceil_div(readers, chunk), np.int32)
    return cast(list[Array], lax.fori_loop(np.int32(0), steps, step, blank))


def _count(is_so: Array) -> Array:
    return lax.reduce_sum(is_so.astype(np.int32), [0])


def _ranked(keys: Array, rank: Array, least: Table, bits: int) -> Array:
    """Returns the key of that `rank` along axis 0, which is in `[least, least + 2 ** bits)`.

    It is the largest `t` with `count(keys < t) <= rank`. That count grows with `t`, so each bit of
    `t - least`, from the highest, is set if the inequality still holds with it.
    """

    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        floor, bit = state
        is_low_enough = _count(keys < (floor + bit)[None]) <= rank
        return jnp.where(is_low_enough, floor + bit, floor), lax.shift_right_logical(bit, one)

    one = lax.full((), 1, keys.dtype)
    start = jnp.broadcast_to(least, keys.shape[1:]), one << (bits - 1)
    return cast(Array, lax.fori_loop(0, bits, step, start)[0])


class LongMedians(Medians):
    """The residuals are the middles' places along axis 0, where `_joined` puts the pooled axes."""

    @property
    def _axes(self) -> list[int]:
        return [window.axis for window in self.job.plan]

    def _joined(self, array: Array) -> Array:
        count = len(self._axes)
        return lax.collapse(jnp.moveaxis(array, self._axes, range(count)), 0, count)

    def _parted(self, array: Array, lengths: list[int]) -> Array:
        array = array.reshape(*lengths, *array.shape[1:])
        return jnp.moveaxis(array, range(len(lengths)), self._axes)

    def _across_planes(self, array: Array) -> Array:
        return lax.expand_dims(array, range(array.ndim, array.ndim + self.x.ndim - len(self._axes)))

    def values(self) -> tuple[Array, list[Array]]:
        plan, tuning = as_windows(self.job.plan), self.merger.tuning
        if sum(is_symbolic_dim(window.outputs) for window in plan) > 1:
            raise ValueError(  # JAX cannot bound a product of such lengths
                f"x has shape {self.x.shape}, but a median with so large a kernel_size "
                "needs a concrete length for all the pooled axes but one"
            )
        cells, mask = tuning.materialize(self._joined(self.keys())), self.mask
        if mask is not None:
            mask = self._joined(jnp.asarray(self.merger.presence(mask, np.dtype(bool))))
        place_bits = 31 if is_symbolic_dim(cells.shape[0]) else cells.shape[0].bit_length()

        def visit(_: Array, places: Array, is_read: Array) -> list[Array]:
            is_cell = self._across_planes(is_read)
            is_cell = is_cell if mask is None else is_cell & read_rows(mask, places)
            keys = jnp.where(is_cell, read_rows(cells, places), self.highest)
            count = _count(is_cell)
            ranks = (count - 1) // 2, count // 2
            lower = _ranked(keys, ranks[0], self.lowest, 8 * keys.dtype.itemsize)
            is_above = keys > lower[None]
            following = lax.reduce_min(jnp.where(is_above, keys, self.highest), [0])
            # The upper middle is the next higher key, unless it ties with the lower one.
            upper = jnp.where(_count(~is_above) > ranks[1], lower, following)
            is_nan = (is_cell & self.is_nan(keys)).any(0)
            values = jnp.where(count == 0, 0, jnp.where(is_nan, np.nan, self.between(lower, upper)))

            def place_of(key: Array, rank: Array) -> Array:
                """Returns the middle's place, by bisection on the places of its equals."""
                is_equal = is_cell & (keys == key[None])
                equals = jnp.where(is_equal, self._across_planes(places), np.iinfo(np.int32).max)
                rank -= _count(keys < key[None])
                place = _ranked(equals, rank, np.zeros((), np.int32), place_bits)
                return jnp.where(is_nan | (count == 0), NOWHERE, place.astype(np.uint32))

            middles = map(place_of, (lower, upper), ranks) if self.is_differentiated else ()
            return [values, *middles]

        results = _in_chunks(list(map(_cells, plan)), visit)
        values, *middles = (self._parted(each, [w.outputs for w in plan]) for each in results)
        return values, middles

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        halves = self._joined(tangent / 2)
        lower, upper = (
            jnp.where(places == NOWHERE, 0, jnp.take_along_axis(halves, places, 0, mode="clip"))
            for places in map(self._joined, residuals)
        )
        return self._parted(lower + upper, [window.outputs for window in self.job.plan])

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        arrays = [self._joined(array) for array in (cotangent / 2, *residuals)]
        arrays = self.merger.tuning.materialize(arrays)

        def visit(cells: Array, windows: Array, is_read: Array) -> list[Array]:
            half, *middles = (read_rows(array, windows) for array in arrays)
            cells, is_read = map(self._across_planes, (cells[None].astype(np.uint32), is_read))
            halves = (jnp.where(is_read & (middle == cells), half, 0) for middle in middles)
            return [lax.reduce_sum(lax.add(*halves), [0])]

        (cells,) = _in_chunks(list(map(_covers, as_windows(self.job.plan))), visit)
        return self._parted(cells, [window.length for window in self.job.plan])
