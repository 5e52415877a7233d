"""Finds the n-th cell of every window of a plane, with a wavelet matrix of the cells' ranks.

The matrix has a *level* for each bit of a rank, from the highest. A level notes that bit of each
cell, and then moves the cells in which it is 0 to the front, keeping their order otherwise. So a
*run* of neighbours becomes a run of zeros and a run of ones. Where those start and stop, their
*bounds*, follows from the number of ones before the old bounds.

A window is one run for each of its rows. At each level it counts its zeros. It follows them if the
wanted cell is among them, or else its ones, and so learns one bit of that cell's rank. The work
grows with the number of a window's rows, but not with their length. See Claude and Navarro, "The
wavelet matrix", 2012.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.scatters import read_rows, set_rows
from jaxpool._geometry.bins import real_cell_run
from jaxpool._geometry.windows import Window, ceil_div, is_whole_axis
from jaxpool._tracing import max_dim, min_dim
from jaxpool._types import Table

_WORD = 32
_SYMBOLIC_CHUNK = 256  # a chunk must have a concrete size, even where a plane has none
_Search: TypeAlias = tuple[Array, Array, Array]


class _Level(NamedTuple):
    table: Array  # words of packed bits, each followed by the number of ones before it
    zeros: Array  # how many there are in all


def _u32(count: int | Table) -> Array:
    return jnp.asarray(count).astype(np.uint32)


def _ones_before(word: Array, ones: Array, bit: Array) -> Array:
    return ones + lax.population_count(word & ((1 << bit) - 1))


def _moved(values: Array, places: Array) -> Array:
    targets = jnp.zeros_like(values).at[places]
    return targets.set(values, mode="promise_in_bounds", unique_indices=True)


def _level(ranks: Array, bit: Array) -> tuple[Array, _Level]:
    """Returns `ranks` sorted by one bit, and the level for that bit."""
    is_one, shifts = (ranks >> bit & 1).reshape(-1, _WORD), lax.iota(np.uint32, _WORD)[None]
    words = (is_one << shifts).sum(1, np.uint32)
    counts = lax.population_count(words)
    ones, zeros = lax.cumsum(counts) - counts, _u32(ranks.size) - counts.sum(dtype=np.uint32)
    before = _ones_before(words[:, None], ones[:, None], shifts).ravel()
    places = jnp.where(is_one.ravel(), zeros + before, lax.iota(np.uint32, ranks.size) - before)
    return _moved(ranks, places), _Level(jnp.stack([words, ones], 1).ravel(), zeros)


def _gap(window: Window) -> Array:
    return _u32(min_dim(window.dilation, window.length))


def _by_phase(window: Window, cells: Array) -> Array:
    """Renumbers the cells of an axis, so that those a dilation apart become neighbours."""
    gap, length = _gap(window), _u32(window.length)
    steps, phases = jnp.divmod(cells, gap)
    return phases * (length // gap) + jnp.minimum(phases, length % gap) + steps


def _most_cells(window: Window) -> int:
    return max_dim(1, min_dim(window.size, ceil_div(window.length, window.dilation)))


def _run(window: Window, i: Array) -> list[Array]:
    """Returns the first cell of each window `i` along one axis, and its number of cells there."""
    run = (0, window.length) if is_whole_axis(window) else real_cell_run(window, i.astype(np.int32))
    return [jnp.broadcast_to(_u32(each), (1, i.size)) for each in run]


def _bounds(windows: Sequence[Window], numbers: Array) -> Array:
    """Returns the bounds of the windows with these row-major `numbers`, as `(2, row, window)`."""
    *others, last = windows
    numbers, i = jnp.divmod(numbers, _u32(last.outputs))
    starts, lengths = _run(last, i)
    starts, spacing = _by_phase(last, starts), last.length
    for window in reversed(others):
        numbers, i = jnp.divmod(numbers, _u32(window.outputs))
        first, count = _run(window, i)
        taps = lax.broadcasted_iota(np.uint32, (_most_cells(window), 1, 1), 0)
        cells = first[None] + taps * _gap(window)
        starts = lax.collapse(cells * _u32(spacing) + starts[None], 0, 2)
        lengths = lax.collapse(jnp.where(taps < count[None], lengths[None], 0), 0, 2)
        spacing *= window.length
    starts = jnp.where(lengths > 0, starts, 0)
    return jnp.stack([starts, starts + lengths])


def _descend(levels: _Level, bounds: Array, wanted: Array) -> Array:
    """Returns the rank in the plane of the cell that has the `wanted` rank in each window."""

    def step(state: _Search, level: _Level) -> tuple[_Search, None]:
        bounds, wanted, found = state
        word, ones = (
            level.table.at[bounds // _WORD * 2 + i].get(mode="promise_in_bounds") for i in (0, 1)
        )
        ones = _ones_before(word, ones, bounds % _WORD)
        zeros = bounds - ones
        count = (zeros[1] - zeros[0]).sum(0, np.uint32)
        is_one = wanted >= count
        bounds = jnp.where(is_one[None, None], level.zeros + ones, zeros)
        return (bounds, jnp.where(is_one, wanted - count, wanted), 2 * found + _u32(is_one)), None

    return lax.scan(step, (bounds, wanted, jnp.zeros_like(wanted)), levels)[0][2]


def matrix(windows: Sequence[Window], order: Array) -> _Level:
    """Returns all the levels, stacked. `order` lists the cells of a plane, from the lowest."""
    last = windows[-1]
    if last.dilation != 1:
        column = order % _u32(last.length)
        order = order - column + _by_phase(last, column)
    ranks = _moved(lax.iota(np.uint32, order.size), order)
    # At least one rank of all ones is added. It stays last, so that every bound lies in a word.
    ranks = take(ranks, [Cut(0, 0, (order.size // _WORD + 1) * _WORD)], 2**32 - 1)
    bits = 31 if is_symbolic_dim(order.size) else (order.size - 1).bit_length()
    return lax.scan(_level, ranks, lax.rev(lax.iota(np.uint32, bits), [0]))[1]


def select(windows: Sequence[Window], wanted: Array, levels: _Level) -> Array:
    """Returns the ranks in a plane of the cells that have the `wanted` ranks in their windows.

    `wanted` goes through all the windows, once or more. A loop takes it in chunks, whose bounds
    need a quarter of the plane's memory.
    """
    cells = math.prod(window.length for window in windows)
    runs = math.prod(map(_most_cells, windows[:-1]))
    is_symbolic = is_symbolic_dim(cells * wanted.size)
    chunk = _SYMBOLIC_CHUNK if is_symbolic else min(wanted.size, max(1, cells // (8 * runs)))

    def step(number: Array, found: Array) -> Array:
        numbers = _u32(number) * chunk + lax.iota(np.uint32, chunk)
        ranks = _descend(levels, _bounds(windows, numbers), read_rows(found, numbers))
        return set_rows(found, numbers, ranks)

    steps = jnp.asarray(ceil_div(wanted.size, chunk), np.int32)
    return cast(Array, lax.fori_loop(np.int32(0), steps, step, wanted))
