"""A job says what a primitive must do. It is hashable, holds no arrays, and names no platform.

`_catalog.py` gives each type of job its kernel, its derivative and its ONNX writer. A subclass
inherits none of them.

A job works on one array, `x`, and may take further operands by name. Each has an axis for every
axis of `x`, and may have length 1 along those that are not pooled.

- `mask` is false where a cell is absent. It may have length 1 along pooled axes too.
- `weights` multiply the cells, and broadcast as `mask` does. They have the dtype of the arithmetic.
- `divisors` replace the counts that an `Average` divides by.
- `filled` is false for the windows of a `Statistic` that must have no derivative.
- `samples` places fractional windows. It has one more axis, with an entry for each pooled axis.
- `offsets` holds each winner's number within its window.
- `inputs` is the array in which the winners were found.
- `indices` says where each value is unpooled to.
- `ids` holds the segment of each cell.
- `p` is the power of a `PowerMean`. It has length 1 along the pooled axes.
- `residuals` and `directions` are lists of arrays, for the derivatives of a `Statistic`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, Self, TypeAlias

import numpy as np
from jax import Array

from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._geometry import limits
from jaxpool._geometry.regions import Layout
from jaxpool._geometry.windows import (
    Entry,
    Plan,
    pooled_shape,
    resized,
    unpooled_shape,
    with_new_axis,
)
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Shape

Kernel: TypeAlias = Callable[..., Array | Sequence[Array]]
Operand: TypeAlias = Array | Sequence[Array] | None


@dataclasses.dataclass(frozen=True)
class Job:
    name: str  # the public function's name, for jaxprs, profiles and errors
    plan: Plan

    @property
    def serves_a_derivative(self) -> bool:
        """Whether the job arises only when an operator is differentiated."""
        return False

    def result_shape(self, shape: Shape) -> Shape:
        return pooled_shape(shape, self.plan)

    def result_dtypes(self, dtype: DType) -> list[DType]:
        return [dtype]

    def mapped(self, axis: int) -> Self:
        """Returns the same job for arrays that have a new `axis`, which is not pooled."""
        return dataclasses.replace(self, plan=with_new_axis(self.plan, axis))


@dataclasses.dataclass(frozen=True)
class _Indexed(Job):
    index_axes: Axes  # the axes that an index is flattened over

    def mapped(self, axis: int) -> Self:
        index_axes = tuple(each + (each >= axis) for each in self.index_axes)
        return dataclasses.replace(super().mapped(axis), index_axes=index_axes)


@dataclasses.dataclass(frozen=True)
class Winners(_Indexed):
    """Gives each window's best value, then indices if it has `index_axes`, then any offsets."""

    reduction: Reduction
    with_offsets: bool = False

    @property
    def serves_a_derivative(self) -> bool:
        return self.with_offsets

    @property
    def searches(self) -> bool:
        """Whether the job must find which cell wins, and not only its value."""
        return bool(self.index_axes or self.with_offsets)

    def result_dtypes(self, dtype: DType) -> list[DType]:
        if not self.searches:
            return [dtype]
        offsets = [limits.offset_dtype(self.plan)]  # this also checks the limit on indices
        return [dtype] + [np.dtype(np.int32)] * bool(self.index_axes) + offsets * self.with_offsets

    def derivative(self) -> "Collect":
        return Collect(self.name, self.plan, self.reduction)


class SegmentWinners(Winners):
    def derivative(self) -> "Collect":
        return SegmentCollect(self.name, self.plan, self.reduction)


class BoundaryWinners(Winners):
    """Gives winners for a plan that has a boundary."""


@dataclasses.dataclass(frozen=True)
class Presence(Job):
    """Gives whether each window or segment has `min_count` cells. Its `x` is the mask."""

    reads_mask: bool  # otherwise the mask is all true, and only padding can empty a window
    min_count: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear(Job):
    """A linear function of `x`. Its kernel must also compute its transpose."""

    transposed: bool = False

    @property
    def serves_a_derivative(self) -> bool:
        return self.transposed

    def result_shape(self, shape: Shape) -> Shape:
        return (unpooled_shape if self.transposed else pooled_shape)(shape, self.plan)

    def derivative(self) -> Self:
        return self

    def transpose(self) -> Self:
        return dataclasses.replace(self.derivative(), transposed=not self.transposed)


@dataclasses.dataclass(frozen=True)
class Collect(Linear):
    """Reads the cell that each window's offset names. Transposed, it adds to that cell."""

    reduction: Reduction


class SegmentCollect(Collect):
    """Collects from segments, where an offset is a position along the pooled axis."""


@dataclasses.dataclass(frozen=True)
class Sum(Linear):
    """Adds up each window. Transposed, it gives each cell the sum of the windows over it.

    With `weights` it is linear in those too, and forwards they can change places with `x`.
    """

    dtype: DType

    def result_dtypes(self, dtype: DType) -> list[DType]:
        return [self.dtype]


class SegmentSum(Sum):
    """Adds up the cells that have each of the `ids`."""


@dataclasses.dataclass(frozen=True)
class Average(Sum):
    count_include_pad: bool
    divisor: int | None  # None means the number of cells in each window


class SegmentAverage(Average):
    """Averages the cells that have each of the `ids`."""


@dataclasses.dataclass(frozen=True)
class Blur(Sum):
    """Adds up each window, with a weight for each tap."""

    sigmas: tuple[float | None, ...]  # of a Gaussian along each axis, or None for binomial weights

    def sigma(self, axis: int) -> float | None:
        return self.sigmas[[entry.axis for entry in self.plan].index(axis)]


class Extract(Linear):
    """Copies out each window's taps, with 0 for padding. Transposed, it adds them to their cells.

    `x` has a further axis of length 1 for each pooled one. The second half of the plan resizes
    those to hold the taps.
    """

    @property
    def pairs(self) -> list[tuple[Entry, int]]:
        """Each pooled axis's windows, and the axis of their taps."""
        count = len(self.plan) // 2
        return [(self.plan[i], self.plan[count + i].axis) for i in range(count)]


class Extend(Linear):
    """Pads `x` with its boundary. Transposed, it adds each copy back to its cell."""


@dataclasses.dataclass(frozen=True)
class Unpool(Linear, _Indexed):
    """Writes each value at its index. Transposed, it reads back the values that were kept."""

    keeps_all: bool = False  # values at a repeated index add up; otherwise the last is kept
    bad_index_gives_nan: bool = True  # otherwise an index out of range gives zero

    @property
    def serves_a_derivative(self) -> bool:
        return self.transposed and not self.keeps_all  # with `keeps_all`, it is `take_winners`

    def derivative(self) -> Self:
        return dataclasses.replace(self, bad_index_gives_nan=False)


class Softmax(Job):
    """Gives each cell its share of `sum(exp(x))` over its segment."""

    def result_shape(self, shape: Shape) -> Shape:
        return shape


class MaxNorm(Job):
    """Gives the largest magnitude in each window, which is its norm for an infinite power."""

    def result_dtypes(self, dtype: DType) -> list[DType]:
        return [mean_dtype(dtype)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Statistic(Job):
    """A function `f` of each window's cells, or one of its derivatives.

    With `directions` `u, v...`, the result is the derivative of `f` at `x` along each in turn,
    `Df(x)[u, v...]`. If the job is `transposed`, the first direction is a cotangent `c`, and the
    result is the gradient of `c . Df(x)[v...]` in `x`. Both forms are linear in each direction.
    Derivatives are symmetric in their directions, so every transpose is again one of the two.
    """

    # What each direction moves: "x" or "weights". For a cotangent, what the gradient is taken in.
    along: tuple[str, ...] = ()
    p_order: int = 0  # how many times it is also differentiated in `p`
    transposed: bool = False
    with_residuals: bool = False  # `f` also gives what its first derivative needs of each window

    @property
    def is_derivative(self) -> bool:
        return bool(self.along or self.p_order)

    @property
    def serves_a_derivative(self) -> bool:
        return self.is_derivative or self.with_residuals

    def result_shape(self, shape: Shape) -> Shape:
        return shape if self.transposed else self.pooled_shape(shape)

    def pooled_shape(self, shape: Shape) -> Shape:
        return pooled_shape(shape, self.plan)

    def value_dtype(self, dtype: DType) -> DType:
        return mean_dtype(dtype)

    def result_dtypes(self, dtype: DType) -> list[DType]:
        wide = accumulator(mean_dtype(dtype))  # for directions and derivatives
        if self.is_derivative:
            return [wide]
        return [self.value_dtype(dtype), *self.residual_dtypes(wide) * self.with_residuals]

    def residual_dtypes(self, wide: DType) -> list[DType]:
        return [wide] * 2

    @property
    def counts_cells(self) -> bool:
        """Whether the formula needs each window's number of real cells, which has a limit."""
        return True


@dataclasses.dataclass(frozen=True)
class Power(Statistic):
    p: float | None  # a positive number, or None if `p` is an operand, which may hold any number


@dataclasses.dataclass(frozen=True)
class Norm(Power):
    like_torch: bool  # take no absolute value, and scale a partial window up to a full one

    @property
    def counts_cells(self) -> bool:
        return self.like_torch


@dataclasses.dataclass(frozen=True)
class PowerMean(Power):
    eps: float

    # A smaller `p` is passed as an operand, whose formula keeps the digits of an `x ** p` near 1.
    NEAR_ZERO: ClassVar = 1 / 32


class LogSumExp(Statistic):
    counts_cells = False


@dataclasses.dataclass(frozen=True)
class Variance(Statistic):
    ddof: float
    is_root: bool  # give the standard deviation

    def residual_dtypes(self, wide: DType) -> list[DType]:
        return [wide] * (4 if self.is_root else 3)


@dataclasses.dataclass(frozen=True)
class Quantile(Statistic):
    """Gives each quantile `q` of each window, along `q_axis`, on which `x` has length 1."""

    q: tuple[float, ...]
    method: str
    q_axis: int = 0

    counts_cells = False
    # How each of NumPy's methods rounds `(cells - 1) * q` to the ranks that it reads.
    ROUNDINGS: ClassVar = {
        "linear": ("floor", "ceil"),
        "lower": ("floor",),
        "higher": ("ceil",),
        "nearest": ("round",),
        "midpoint": ("floor", "ceil"),
    }

    @property
    def roundings(self) -> tuple[str, ...]:
        return self.ROUNDINGS[self.method]

    @property
    def weighs_evenly(self) -> bool:
        """Whether the cells that are read always have equal weights."""
        return self.method != "linear" or set(self.q) == {0.5}

    def pooled_shape(self, shape: Shape) -> Shape:
        return resized(super().pooled_shape(shape), {self.q_axis: len(self.q)})

    def value_dtype(self, dtype: DType) -> DType:
        return dtype if len(self.roundings) == 1 else mean_dtype(dtype)

    def residual_dtypes(self, wide: DType) -> list[DType]:
        return [np.dtype(np.int32), *[np.dtype(np.uint32)] * 2]

    def mapped(self, axis: int) -> Self:
        return dataclasses.replace(super().mapped(axis), q_axis=self.q_axis + (self.q_axis >= axis))


@dataclasses.dataclass(frozen=True)
class Regions:
    """A job on boxes, which are data, so it has a `Layout` in place of a plan.

    Its operands are the feature maps, then the boxes, then any offsets. Transposed, it takes one
    cotangent in place of the maps, and gives a gradient for each map.
    """

    name: str
    layout: Layout
    _: dataclasses.KW_ONLY
    transposed: bool = False
    is_derivative: bool = False  # a bad box then gives zeros instead of NaN

    @property
    def serves_a_derivative(self) -> bool:
        return self.is_derivative

    @property
    def input_count(self) -> int:
        """The number of operands that come before the boxes."""
        return 1 if self.transposed else len(self.layout.maps)

    @property
    def work_is_data(self) -> bool:
        """Whether the sizes of the boxes decide how many cells are read."""
        return False

    def result_shapes(self, shape: Shape, boxes_shape: Shape) -> list[Shape]:
        if self.transposed:
            return self.layout.map_shapes(shape)
        return [self.layout.result_shape(shape, boxes_shape)]

    def result_dtypes(self, dtype: DType) -> list[DType]:
        return [dtype] * (len(self.layout.maps) if self.transposed else 1)


@dataclasses.dataclass(frozen=True)
class RegionAverage(Regions):
    """Averages interpolated samples in each bin."""

    sampling_ratio: int | None  # None means about one sample for each cell
    aligned: bool

    @property
    def work_is_data(self) -> bool:
        return self.sampling_ratio is None


@dataclasses.dataclass(frozen=True)
class RegionWinners(Regions):
    """Gives each bin's maximum, then any offsets, which here count through all images."""

    with_offsets: bool = False

    @property
    def serves_a_derivative(self) -> bool:
        return self.with_offsets

    @property
    def work_is_data(self) -> bool:
        return True

    def result_shapes(self, shape: Shape, boxes_shape: Shape) -> list[Shape]:
        return super().result_shapes(shape, boxes_shape) * (1 + self.with_offsets)

    def result_dtypes(self, dtype: DType) -> list[DType]:
        return [dtype] + [np.dtype(np.int32)] * self.with_offsets


class RegionCollect(Regions):
    """Reads the cell that each bin's offset names. Transposed, it adds to that cell."""
