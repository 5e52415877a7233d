"""Translates windows to the arguments of `lax.reduce_window` and of a select-and-scatter."""

from collections.abc import Sequence
from typing import NamedTuple

from jax import Array, lax

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.workarounds import window_combiner
from jaxpool._geometry.windows import Window
from jaxpool._reductions import Reduction


class WindowArguments(NamedTuple):
    cuts: list[Cut]  # to take from the input first, since a window cannot start inside an array
    sizes: list[int]
    strides: list[int]
    padding: list[tuple[int, int]]
    dilations: list[int]

    @classmethod
    def of(cls, windows: Sequence[Window], ndim: int) -> "WindowArguments":
        self = cls([], [1] * ndim, [1] * ndim, [(0, 0)] * ndim, [1] * ndim)
        for window in windows:
            axis, stride = window.axis, window.stride
            self.sizes[axis], self.strides[axis] = window.size, stride
            self.padding[axis] = (max(0, window.low), max(0, window.overhang))
            self.dilations[axis] = window.dilation
            # Cells that no window holds are cut off, unless the stride steps over them anyway.
            # A bug in XLA: shards may skip the leading padding if as many cells are left over.
            spare = 0 if min(stride - 1, -window.overhang) == window.low else stride - 1
            start = max(0, -window.low)
            stop = window.length + min(0, window.overhang + spare)
            self.cuts.append(Cut(axis, start, stop - start))
        return self


def reduce_window(x: Array, windows: Sequence[Window], reduction: Reduction) -> Array:
    cuts, sizes, strides, padding, dilations = WindowArguments.of(windows, x.ndim)
    identity, combine = reduction.identity(x.dtype), window_combiner(reduction, x.dtype)
    result: Array = lax.reduce_window(
        take(x, cuts, identity), identity, combine, sizes, strides, padding, None, dilations
    )
    return result
