"""Picks by bisection: it counts the taps under a guess, once for each bit of the answer.

Its loops compile far sooner than a large sorting network. They read slices, so while a window's
rows are short they are also faster than the gathers of a wavelet matrix.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.quantiles.formula import Picks, as_windows
from jaxpool._backends.xla.quantiles.long import LongQuantiles
from jaxpool._backends.xla.quantiles.short import ShortQuantiles, Taps, count
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._jobs import Quantile
from jaxpool._types import Shape, Table

_LONGEST_SIDE = 32
_COUNT = np.dtype(np.int16)  # for positions and offsets, to save memory

# Counts each window's taps whose key is under `limit(offset)`. Picks are stacked on a first axis.
_Limit: TypeAlias = Callable[[int | Array], Array]
_Counter: TypeAlias = Callable[[_Limit], Array]


def _stacked(arrays: Sequence[Table], shape: Shape) -> Array:
    return jnp.stack([jnp.broadcast_to(each, shape).astype(_COUNT) for each in arrays])


def _under(limit: _Limit, keys: list[Array], first: int | Array = 0) -> Array:
    return count(key[None] < limit(first + tap) for tap, key in enumerate(keys)).astype(_COUNT)


def _largest(before: Callable[[Array], Array], positions: Array, least: Array, bits: int) -> Array:
    """Returns the largest `n` for which `before(n) <= positions`.

    From the highest of the `bits` of `n - least`, each is set if that still holds with it.
    """

    def step(n: Array, bit: Array) -> tuple[Array, None]:
        return jnp.where(before(n + bit) <= positions, n + bit, n), None

    start = jnp.broadcast_to(least, positions.shape)
    return lax.scan(step, start, 1 << lax.iota(least.dtype, bits), reverse=True)[0]


def _keys(under: _Counter, positions: Array, lowest: Array) -> Array:
    return _largest(lambda key: under(lambda _: key), positions, lowest, 8 * lowest.dtype.itemsize)


def _offsets(under: _Counter, positions: Array, keys: Array, taps: int) -> Array:
    """A tap comes before a pick if it has a lower key, or the same key and a lower offset."""

    def before(guess: Array) -> Array:
        return under(lambda offset: keys + (offset < guess).astype(keys.dtype))

    return _largest(before, positions, jnp.zeros((), _COUNT), taps.bit_length()).astype(np.uint32)


class ShortBisection(ShortQuantiles):
    def keys_at(self, taps: Taps, positions: list[Table]) -> list[Array]:
        wanted = _stacked(positions, self.pooled_shape)
        return list(_keys(lambda limit: _under(limit, taps()), wanted, self.lowest))

    def offsets_at(self, taps: Taps, positions: list[Table], keys: list[Array]) -> list[Array]:
        wanted, size = _stacked(positions, self.pooled_shape), len(taps())
        return list(_offsets(lambda limit: _under(limit, taps()), wanted, jnp.stack(keys), size))

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        def add(pick: Array, sums: Array) -> Array:
            places, terms = self.places_and_terms(residuals, cotangent, pick)
            return sums + self.sent_back([places], [terms])

        zeros = jnp.zeros(self.x.shape, self.wide)
        return cast(Array, lax.fori_loop(0, self.pick_count, add, zeros))


def has_short_sides(job: Quantile) -> bool:
    windows = as_windows(job.plan)
    if any(
        w.is_symbolic or w.is_mostly_padding or not 0 < w.size <= _LONGEST_SIDE for w in windows
    ):
        return False
    return math.prod(window.size for window in windows) <= np.iinfo(_COUNT).max


class LongBisection(LongQuantiles):
    """Counts in a loop over the rows of the window. A tap that has no cell gets the highest key."""

    def _counter(self, order: list[int]) -> _Counter:
        """Returns a counter for arrays whose axes, after that of the picks, are in this `order`."""
        *others, last = windows = [w._replace(axis=order.index(w.axis)) for w in self.windows]
        tuning, highest = self.merger.tuning, np.iinfo(self.keys.dtype).max
        cells = self.masked(self.keys, self.highest).transpose(order)
        padded = tuning.materialize(
            take(cells, [Cut(w.axis, -w.low, w.reach) for w in windows], highest)
        )
        along_row = Sliding(self.x.ndim, (last.without_padding()[1],), (1,), 1)

        def in_row(limit: _Limit, row: Array) -> Array:
            keys, rest = padded, row
            for window in reversed(others):
                rest, tap = jnp.divmod(rest, window.size)
                length = window.reach - window.span + 1
                keys = lax.dynamic_slice_in_dim(keys, tap * window.dilation, length, window.axis)
            keys = take(keys, [Cut(w.axis, 0, w.outputs, w.stride) for w in others], highest)
            taps = along_row.taps(tuning.materialize(keys), highest)
            return _under(limit, taps, (row * last.size).astype(_COUNT))

        def under(limit: _Limit) -> Array:
            rows = lax.iota(np.int32, math.prod(window.size for window in others))
            zeros = jnp.zeros(
                (self.pick_count, *(self.pooled_shape[axis] for axis in order)), _COUNT
            )
            return lax.scan(lambda n, row: (n + in_row(limit, row), None), zeros, rows)[0]

        return under

    def _places(self, offsets: Array) -> Array:
        places, spacing = jnp.zeros_like(offsets), 1
        for window in reversed(self.windows):
            offsets, tap = jnp.divmod(offsets, window.size)
            starts = lax.broadcasted_iota(np.uint32, offsets.shape, window.axis)
            stride, low = (np.uint32(n % 2**32) for n in (window.stride, window.low))
            places += (starts * stride + tap * window.dilation - low) * spacing
            spacing *= window.length
        return places

    def picks(self) -> Picks:
        counts, ranks = self.counts_and_ranks(self.mask, self.is_nan)
        # The longest axis goes last, where a CPU's vectors run.
        lengths = [math.inf if is_symbolic_dim(n) else n for n in self.pooled_shape]
        order = sorted(range(self.x.ndim), key=lengths.__getitem__)
        wanted = _stacked(ranks, self.pooled_shape).transpose(0, *(axis + 1 for axis in order))
        under, taps = self._counter(order), math.prod(window.size for window in self.windows)
        keys = _keys(under, wanted, self.lowest)
        both = keys, _offsets(under, wanted, keys, taps)
        picked, offsets = ([y.transpose(np.argsort(order)) for y in each] for each in both)
        return Picks(picked, list(map(self._places, offsets)), counts)
