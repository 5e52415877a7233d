"""Windows whose starts are listed: adaptive, fractional, and fixed ones that are mostly padding."""

import abc
import dataclasses
import functools
import math
from typing import TypeAlias, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._dtypes import constant
from jaxpool._geometry.positions import MOST_POSITIONS, along, counting, line, ramp, wrapped
from jaxpool._geometry.windows import MOST_UNROLLED, Adaptive, Fractional, Plan, Window, ceil_div
from jaxpool._types import Table


@dataclasses.dataclass(frozen=True)
class Bins(abc.ABC):
    """Bin `i` holds cells `starts(i) + dilation * arange(sizes(i))`, all inside the input.

    The methods are formulas in `i`, so that a program need not hold a constant for each bin.
    """

    axis: int
    length: int
    outputs: int
    size: int  # of the largest bin
    least_size: int  # no bin is smaller
    # The bins that hold a cell are among `first_covers(cell) + cover_stride * arange(covers)`.
    covers: int
    cover_stride: int
    dilation: int

    @property
    def is_whole_axis(self) -> bool:
        return bool(self.outputs == 1 and self.least_size == self.length)

    @abc.abstractmethod
    def starts(self, i: Table) -> Table: ...

    def sizes(self, i: Table) -> int | Table:
        return self.size

    @abc.abstractmethod
    def first_covers(self, cells: Table) -> Table: ...


Geometry: TypeAlias = tuple[Window | Bins, ...]


class _AdaptiveBins(Bins):
    @classmethod
    def of(cls, plan: Adaptive) -> Bins:
        axis, length, outputs = plan
        if outputs == 1:  # the length may be symbolic
            return cls(axis, length, 1, length, length, 1, 1, 1)
        # The bins that hold each cell are the adaptive bins of the opposite pooling.
        most = length + outputs - (1 if is_symbolic_dim(length) else math.gcd(length, outputs))
        size, covers = ceil_div(most, outputs), ceil_div(most, length)
        return cls(axis, length, outputs, size, ceil_div(length, outputs), covers, 1, 1)

    def starts(self, i: Table) -> Table:
        return line(i, 0 if self.outputs == 1 else self.length, 0, self.outputs)

    def sizes(self, i: Table) -> int | Table:
        if self.size == self.least_size:
            return self.size
        return line(i, self.length, self.length + self.outputs - 1, self.outputs) - self.starts(i)

    def first_covers(self, cells: Table) -> Table:
        return line(cells, self.outputs, 0, self.length)


def _taps_before(window: Window, cell: int, i: Table) -> Table:
    """Returns how many taps of window `i` lie before `cell`, modulo 2**32."""
    rounded_up = cell + window.low + window.dilation - 1
    return ramp(i, -window.stride, rounded_up, window.dilation, window.size)


def _real_taps(window: Window, i: Table) -> tuple[Table, Table]:
    first = _taps_before(window, 0, i)
    return first, _taps_before(window, window.length, i) - first


def _first_real_cell(window: Window, i: Table) -> Table:
    skipped = _taps_before(window, 0, i) * wrapped(window.dilation)
    return line(i, window.stride, -window.low) + skipped


def real_cell_run(window: Window, i: Table) -> tuple[Table, Table]:
    """Returns the first cell of window `i` that is not padding, and the number of such cells."""
    return _first_real_cell(window, i), _real_taps(window, i)[1]


def first_in_step(window: Window, cells: Table) -> Table:
    """Returns the least `i` for which `i * stride = cell + low`, modulo the dilation.

    Divided by `grid`, the stride has an inverse modulo `period`, which solves the equation.
    """
    grid, period = math.gcd(window.stride, window.dilation), window.period
    inverse = pow(window.stride // grid, -1, period)
    steps, offset = line(cells, 1, window.low % grid, grid), window.low // grid * inverse
    return line(steps, inverse, offset) - line(steps, inverse, offset, period) * wrapped(period)


@dataclasses.dataclass(frozen=True)
class _ClippedBins(Bins):
    """Fixed windows, clipped to the input."""

    window: Window

    @classmethod
    def of(cls, window: Window) -> Bins:
        axis, length, outputs = window.axis, window.length, window.outputs
        size = max(1, min(window.size, ceil_div(length, window.dilation)))
        least_size = window.size if outputs == 1 else 0
        covers, dilation = ceil_div(outputs, window.period), min(window.dilation, length)
        cover_stride = min(window.period, outputs)
        return cls(axis, length, outputs, size, least_size, covers, cover_stride, dilation, window)

    def starts(self, i: Table) -> Table:
        return _first_real_cell(self.window, i)

    def sizes(self, i: Table) -> int | Table:
        return _real_taps(self.window, i)[1]

    def first_covers(self, cells: Table) -> Table:
        return first_in_step(self.window, cells)


@dataclasses.dataclass(frozen=True)
class FractionalBins(Bins):
    sample: Array  # has the rank of the input, and varies along the axes that are not pooled
    slack: int  # how far a start may be from the even spacing

    @classmethod
    def of(cls, plan: Fractional, sample: Array) -> Bins:
        axis, length, outputs, size = plan
        # Truncation moves a start by up to a cell, and the rounding of floats adds the rest.
        slack = 1 + math.floor(4 * length * float(np.finfo(sample.dtype).eps))
        covers = ceil_div((size + 2 * slack) * (outputs - 1), max(1, length - size))
        return cls(axis, length, outputs, size, size, min(covers, outputs), 1, 1, sample, slack)

    @functools.cached_property
    def every_start(self) -> Array:
        last, intervals = self.length - self.size, max(1, self.outputs - 1)
        real, ndim = self.sample.dtype, self.sample.ndim
        spacing = constant(real.type(last) / real.type(intervals), real)
        sample = jnp.clip(jnp.where(jnp.isnan(self.sample), 0, self.sample), 0, 1)
        i = along(lax.iota(np.int32, self.outputs), self.axis, ndim)
        starts = ((i.astype(real) + sample) * spacing).astype(np.int32)
        starts -= (sample * spacing).astype(np.int32)
        even = along(counting(self.outputs), self.axis, ndim)
        bounds = (
            ramp(even, max(1, last), margin * intervals, intervals, last)
            for margin in (-self.slack, self.slack)
        )
        return jnp.where(i == self.outputs - 1, last, jnp.clip(starts, *bounds))

    def starts(self, i: Table) -> Table:
        """Ignores `i`, which must list all the bins. A backward pass gathers from `every_start`."""
        return self.every_start

    def first_covers(self, cells: Table) -> Table:
        last, intervals = self.length - self.size, self.outputs - 1
        rounded_up = (1 - self.size - self.slack) * intervals + last - 1
        return ramp(cells, intervals, rounded_up, last, self.outputs)


def _placed(window: Window | Adaptive | Fractional) -> Window | Bins | Fractional:
    if isinstance(window, Adaptive):
        return _AdaptiveBins.of(window)
    if isinstance(window, Fractional) or window.is_symbolic:
        return window
    window = window.trimmed()
    is_lone = window.outputs == 1 and window.size > MOST_UNROLLED
    if is_lone and window.size == window.length:
        return _AdaptiveBins.of(Adaptive(window.axis, window.length, 1))
    is_padding = window.size == 0 or window.is_mostly_padding
    if is_padding or (is_lone and window.length <= MOST_POSITIONS):
        return _ClippedBins.of(window)
    return window


def placed(plan: Plan) -> list[Window | Bins | Fractional]:
    """Returns the form in which each axis is computed. `Fractional` stays, until it has samples."""
    return [_placed(each) for each in plan if isinstance(each, Window | Adaptive | Fractional)]


def resolve(plan: Plan, samples: Array | None = None) -> Geometry:
    """Returns `placed(plan)`, with fractional axes placed by `samples[..., position]`."""
    return tuple(
        FractionalBins.of(form, cast(Array, samples)[..., position])
        if isinstance(form, Fractional)
        else form
        for position, form in enumerate(placed(plan))
    )


def offset_strides(geometry: Geometry) -> list[int]:
    """Returns what a step of one tap along each axis adds to an offset."""
    sizes = [window.size for window in geometry]
    return [math.prod(sizes[position + 1 :]) for position in range(len(sizes))]


def is_global(geometry: Geometry) -> bool:
    """Whether each pooled axis is one whole window. Segments have no geometry, so they are not."""
    return bool(geometry) and all(isinstance(b, Bins) and b.is_whole_axis for b in geometry)


def every_output(window: Window | Bins, ndim: int) -> Table:
    return along(counting(window.outputs), window.axis, ndim)


def starts_of(window: Window | Bins, ndim: int) -> Table:
    """Returns the cell under the first tap of each window."""
    i = every_output(window, ndim)
    return window.starts(i) if isinstance(window, Bins) else line(i, window.stride, -window.low)


def real_taps(window: Window | Bins, ndim: int) -> tuple[int | Table, int | Table]:
    """Returns each window's first tap that is not padding, and the number of such taps."""
    if isinstance(window, Bins):
        return 0, window.sizes(every_output(window, ndim))
    if not window.is_padded:
        return 0, window.size
    return _real_taps(window, every_output(window, ndim))
