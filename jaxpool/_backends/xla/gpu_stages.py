"""Sliding stages whose backward passes take few instructions, which is what limits a GPU."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.fusion import plain_barrier
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Contribution, OffsetRange, or_zero
from jaxpool._dtypes import constant
from jaxpool._geometry.positions import LARGEST_TABLE
from jaxpool._geometry.windows import Window, ceil_div, unpooled_shape
from jaxpool._reductions import Reduction
from jaxpool._types import DType, Fill, Shape, Table

_Covers: TypeAlias = Iterator[tuple[OffsetRange, list[Array]]]
_FAR = 2**24  # larger than any offset or position in a `GatheredCovers` stage


def _as_uint32(cover: Array) -> Array:
    """Widens narrow offsets to 32 bits, so that their arithmetic needs no bit masks."""
    return cover.astype(np.uint32) if cover.dtype in (np.uint8, np.uint16) else cover


class PaddedCovers(Sliding):
    """Pads each cover before computing with it, so the test for padding guards only a load."""

    @property
    def widens_each_cover(self) -> bool:
        return True

    def _covers_of(self, ys: Sequence[Array]) -> _Covers:
        """Yields the offsets of each cover, and that cover of each of `ys`."""
        # The cover that is not shifted goes first. If it needs no padding, the conditional loads
        # of the others reuse its address.
        covers = zip(self._cover_offsets(), self._cover_cuts(), strict=True)
        for span, cuts in sorted(covers, key=lambda pair: any(cut.start != 0 for cut in pair[1])):
            yield span, [self._across_blocks(take(y, cuts, 0)) for y in ys]

    def spread(
        self, contribution: Contribution, ys: Sequence[Array], reduction: Reduction, dtype: DType
    ) -> Array:
        first, *others = (
            contribution(span, *map(_as_uint32, covers)) for span, covers in self._covers_of(ys)
        )
        total = or_zero(*first)
        for is_given, term in others:  # a conditional addition is a single instruction
            total = jnp.where(is_given, reduction.combine(total, term), total)
        return self.flattened(total.astype(dtype))


class _MarkedRange(OffsetRange):
    """Here a `first` of `_FAR` or more says that the window misses the cell, and not `width`."""

    @property
    def lands(self) -> Table:
        return jnp.asarray(self.first) < _FAR


def _cover_count(window: Window) -> int:
    return min(ceil_div(window.size, window.stride), window.outputs)


@functools.partial(jax.jit, static_argnums=(0, 1))  # so that the program holds one copy of it
def _table(window: Window, offset_stride: int) -> Array:
    """Returns a row for each cell: the first window that it reads, then its offset in each.

    The offset is `_FAR` if that window misses the cell.
    """
    places, covers = np.arange(window.length)[:, None] + window.low, _cover_count(window)
    first = np.clip(places // window.stride - (covers - 1), 0, window.outputs - covers)
    taps = places - (first + np.arange(covers)) * window.stride
    offsets = np.where((taps >= 0) & (taps < window.size), taps * offset_stride, _FAR)
    return jnp.asarray(np.hstack([first, offsets]).astype(np.uint32))


class GatheredCovers(PaddedCovers):
    """Gathers each cover, so that no load is conditional. The pooled axes must not be sharded.

    The windows that hold a cell are consecutive. So each cell reads a fixed number of consecutive
    windows, which are shifted near the ends of the axis so that all of them exist. A table says
    which tap of each, if any, lands on the cell. With a size of 3, a stride of 2 and a length of 5:

        cell                0  1  2  3  4
        tap of window 0     0  1  2  -  -
        tap of window 1     -  -  0  1  2
    """

    @staticmethod
    def fits(stage: Sliding) -> bool:
        """Whether the taps are adjacent, the last is like the others, and tables are small."""
        return stage.last_width == stage.offset_strides[-1] and all(
            window.dilation == 1
            and window.length * (1 + _cover_count(window)) <= LARGEST_TABLE
            and max(window.reach, window.stride, abs(window.low), window.size * stride) < _FAR
            for window, stride in zip(stage.windows, stage.offset_strides, strict=True)
        )

    def _covers_of(self, ys: Sequence[Array]) -> _Covers:
        tables = list(map(_table, self.windows, self.offset_strides))
        # The barrier keeps a table's columns together, so a thread finds them at one address. But
        # with a single axis, XLA would then launch a kernel for the arithmetic on each column.
        if len(tables) > 1:
            tables = plain_barrier(tables)

        def cover(y: Array, steps: Shape) -> Array:
            # Slicing first gives all the covers the same indices, and so the same address.
            for window, step in zip(self.windows, steps, strict=True):
                y = take(y, [Cut(window.axis, step, window.outputs - _cover_count(window) + 1)], 0)
            for window, table in zip(self.windows, tables, strict=True):
                y = jnp.take(y, table[:, 0], window.axis, mode="clip")
            return y

        shape = unpooled_shape(ys[0].shape, self.windows)
        for steps in itertools.product(*(range(_cover_count(window)) for window in self.windows)):
            parts = zip(self.windows, tables, steps, strict=True)
            firsts = (lax.broadcast_in_dim(t[:, 1 + step], shape, [w.axis]) for w, t, step in parts)
            span = _MarkedRange(functools.reduce(lax.add, firsts), self.last_width)
            yield span, [cover(y, steps) for y in ys]

    def covers(self, y: Array, fill: Fill) -> list[Array]:
        absent = constant(fill, y.dtype)
        return [jnp.where(span.lands, cover, absent) for span, (cover,) in self._covers_of([y])]

    def flattened(self, blocks: Array) -> Array:
        return blocks
