"""The stage for evenly spaced windows. It only slices and pads, so shards exchange only halos."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.fusion import loop_barrier
from jaxpool._backends.xla.reduce_window import reduce_window
from jaxpool._backends.xla.stage import Contribution, OffsetRange, Stage, as_offsets, or_zero
from jaxpool._dtypes import constant
from jaxpool._geometry.positions import along, counting, ramp, where
from jaxpool._geometry.windows import Window, ceil_div, resized
from jaxpool._reductions import Reduction
from jaxpool._tracing import max_dim
from jaxpool._types import Axes, DType, Fill, Shape, Table


class _Blocks(NamedTuple):
    """An axis cut into blocks of `stride` cells. The same few windows cover a whole block."""

    window: Window
    lead: int  # cells before the input in the first block
    blocks: int
    lags: list[int]  # window `block - lag` covers a block, for each lag

    @classmethod
    def of(cls, window: Window) -> "_Blocks":
        # The first block starts at the input's first cell, which saves a crop. But the lags must be
        # static, so if the padding is symbolic, it starts where the padding does.
        lead = cast(int, window.low if is_symbolic_dim(window.low) else 0)
        starts = range(lead - window.low, lead - window.low + window.span, window.dilation)
        blocks = max_dim(ceil_div(window.length + lead, window.stride), 1)
        return cls(window, lead, blocks, sorted({start // window.stride for start in starts}))

    @property
    def padded_ends(self) -> int:
        """How many times a cover runs past the first or the last window."""
        if self.window.is_symbolic:
            return 2 * len(self.lags)
        return sum((lag > 0) + (self.blocks - lag > self.window.outputs) for lag in self.lags)


@dataclasses.dataclass(frozen=True)
class Sliding(Stage):
    """Pools an array of rank `ndim` along all the axes of `windows` at once."""

    ndim: int
    windows: tuple[Window, ...]
    offset_strides: tuple[int, ...]  # what one tap along each window adds to an offset
    # A tap stands for `offset_strides[-1]` consecutive offsets, but the last may stand for fewer.
    last_width: int
    by_taps: bool = False  # reduce tap by tap, not with `lax.reduce_window`
    materializes_blocks: bool = False  # in a backward pass, before flattening them

    def _positions(self) -> Iterable[tuple[int, ...]]:
        return itertools.product(*(range(window.size) for window in self.windows))

    def taps(self, x: Array, fill: Fill) -> list[Array]:
        def cut(window: Window, tap: int) -> Cut:
            start = tap * window.dilation - window.low
            return Cut(window.axis, start, window.outputs, window.stride)

        return [take(x, map(cut, self.windows, taps), fill) for taps in self._positions()]

    def tap_ranges(self) -> list[OffsetRange]:
        return [self._range(taps) for taps in self._positions()]

    def _range(self, taps: Sequence[int | Table]) -> OffsetRange:
        strides = list(map(as_offsets, self.offset_strides))
        first = sum(as_offsets(tap) * stride for tap, stride in zip(taps, strides, strict=True))
        is_last = taps[-1] == self.windows[-1].size - 1
        return OffsetRange(first, where(is_last, as_offsets(self.last_width), strides[-1]))

    def reduce(self, x: Array, reduction: Reduction) -> Array:
        if self.by_taps or any(window.is_symbolic for window in self.windows):
            return super().reduce(x, reduction)
        return reduce_window(x, self.windows, reduction)

    def padded_covers(self) -> dict[int, int]:
        """Returns how many times a cover runs past the first or the last window of each axis."""
        return {window.axis: _Blocks.of(window).padded_ends for window in self.windows}

    def _blocked(self, shape: Shape) -> tuple[Shape, Axes]:
        """Adds an axis for a block's cells after each strided axis, and says where axes moved."""
        strides = {window.axis: window.stride for window in self.windows if window.stride > 1}
        blocked: list[int] = []
        moved = []
        for axis, length in enumerate(shape):
            moved.append(len(blocked))
            blocked += [length, strides[axis]] if axis in strides else [length]
        return tuple(blocked), tuple(moved)

    def _cover_offsets(self) -> list[OffsetRange]:
        shape, moved = self._blocked((1,) * self.ndim)
        axes = [_Blocks.of(window) for window in self.windows]
        tables = math.prod(len(axis.lags) * axis.window.stride for axis in axes)

        def taps_at(axis: _Blocks) -> Iterable[tuple[Table, Table]]:
            """Yields, for each lag, which tap lands on each cell of a block, and whether one does.

            That is the count of taps before the cell, if the count through the cell is one more.
            """
            window, gap = axis.window, axis.window.dilation
            cells = counting(window.stride, tables // window.stride if window.stride > 1 else 1)
            # A scalar takes far less program text than a table of one entry.
            is_scalar = window.stride == 1
            cells = cells[0] if is_scalar else along(cells, moved[window.axis] + 1, len(shape))
            for lag in axis.lags:
                distance = lag * window.stride + int(window.low - axis.lead)
                before, through = (
                    ramp(cells, 1, distance + gap - 1 + own, gap, window.size) for own in (0, 1)
                )
                yield before, before != through

        ranges = []
        for cover in itertools.product(*map(taps_at, axes)):
            taps, lands = zip(*cover, strict=True)
            first, width = self._range(taps)
            ranges.append(OffsetRange(first, math.prod(map(as_offsets, lands)) * width))
        return ranges

    def _cover_cuts(self) -> list[tuple[Cut, ...]]:
        axes = map(_Blocks.of, self.windows)
        cuts = ([Cut(a.window.axis, -lag, a.blocks) for lag in a.lags] for a in axes)
        return list(itertools.product(*cuts))

    def _across_blocks(self, cover: Array) -> Array:
        return lax.broadcast_in_dim(cover, *self._blocked(cover.shape))

    def spread(
        self, contribution: Contribution, ys: Sequence[Array], reduction: Reduction, dtype: DType
    ) -> Array:
        def term(span: OffsetRange, cuts: Sequence[Cut]) -> Array:
            if all(window.stride == 1 for window in self.windows):
                return take(or_zero(*contribution(span, *ys)), cuts, 0)  # one pad for all of `ys`
            covers = (self._across_blocks(take(y, cuts, 0)) for y in ys)
            return or_zero(*contribution(span, *covers))

        terms = map(term, self._cover_offsets(), self._cover_cuts())
        return self.flattened(reduction.fold(terms, ()).astype(dtype))

    def covers(self, y: Array, fill: Fill) -> list[Array]:
        def cover(span: OffsetRange, cuts: Sequence[Cut]) -> Array:
            blocks, lands = self._across_blocks(take(y, cuts, fill)), span.lands
            if not isinstance(lands, Array) and np.all(lands):
                return blocks
            return jnp.where(lands, blocks, constant(fill, y.dtype))

        return list(map(cover, self._cover_offsets(), self._cover_cuts()))

    def flattened(self, blocks: Array) -> Array:
        axes = [_Blocks.of(window) for window in self.windows]
        if self.materializes_blocks:
            blocks = loop_barrier(blocks)
        _, moved = self._blocked((1,) * self.ndim)
        lengths = {axis.window.axis: axis.blocks * axis.window.stride for axis in axes}
        flat = blocks.reshape(resized(tuple(blocks.shape[axis] for axis in moved), lengths))
        return take(flat, [Cut(a.window.axis, a.lead, a.window.length) for a in axes], 0)

    def with_padded_taps(self) -> tuple[list[Cut], "Sliding"]:
        """Returns how to pad the input so that no tap runs past it, and the stage for that."""
        cuts = [Cut(w.axis, -w.low, w.reach) for w in self.windows if w.is_padded]
        windows = (w.without_padding()[1] if w.is_padded else w for w in self.windows)
        return cuts, dataclasses.replace(self, windows=tuple(windows))

    def with_padded_covers(self) -> tuple[list[Cut], "Sliding"]:
        """Returns how to pad the output so that no cover runs past it, and the stage for that."""
        cuts, windows = [], []
        for axis in map(_Blocks.of, self.windows):
            window, first, last = axis.window, axis.lags[0], axis.lags[-1]
            if axis.padded_ends and not window.is_symbolic:
                outputs = axis.blocks + last - first
                cuts.append(Cut(window.axis, -last, outputs))
                window = window._replace(outputs=outputs, low=window.low + last * window.stride)
            windows.append(window)
        return cuts, dataclasses.replace(self, windows=tuple(windows))
