"""What a primitive is asked to do. A job is hashable, holds no arrays, and names no platform.

Beside the array that it works on, a job may take further operands, by name. They have an axis
for each of that array's, and broadcast along those that are not pooled:

- `mask`: false where a cell is absent. It may broadcast along pooled axes too.
- `samples`: those of fractional windows, with a last axis more.
- `offsets`: each winner's number within its window.
- `inputs`: the array in which the winners were found.
- `indices`: where to unpool to.
- `ids`: the segment of each cell.
- `empty_value`: for `Winners` on their way to ONNX, whose plan may also keep its boundaries.
- `p`: the power of a `PowerMean`, with length 1 on the pooled axes.
- `residuals`, `directions`: lists, for the derivatives of a `Statistic`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, Self, TypeAlias

import numpy as np
from jax import Array

from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._geometry import limits
from jaxpool._geometry.regions import Layout
from jaxpool._geometry.windows import Plan, pooled_shape, unpooled_shape
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Shape

# Does a job. It takes the job's array, and its other operands by name.
Kernel: TypeAlias = Callable[..., Array | Sequence[Array]]
Operand: TypeAlias = Array | Sequence[Array] | None


@dataclasses.dataclass(frozen=True)
class Job:
    name: str  # of the public function, for jaxprs and profiles
    plan: Plan

    def result_shape(self, shape: Shape) -> Shape:
        return pooled_shape(shape, self.plan)

    def result_dtypes(self, dtype: DType) -> list[DType]:
        return [dtype]

    def mapped(self, axis: int) -> Self:
        """The same job, for arrays with a new `axis` that is not pooled."""
        plan = tuple(each._replace(axis=each.axis + (each.axis >= axis)) for each in self.plan)
        return dataclasses.replace(self, plan=plan)


@dataclasses.dataclass(frozen=True)
class _Indexed(Job):
    index_axes: Axes  # those that an index runs over

    def mapped(self, axis: int) -> Self:
        index_axes = tuple(each + (each >= axis) for each in self.index_axes)
        return dataclasses.replace(super().mapped(axis), index_axes=index_axes)


@dataclasses.dataclass(frozen=True)
class Winners(_Indexed):
    """Gives each window's best value, then indices over any `index_axes`, then offsets if asked."""

    reduction: Reduction
    with_offsets: bool = False

    @property
    def searches(self) -> bool:
        """Whether it needs to know which cell wins."""
        return bool(self.index_axes or self.with_offsets)

    def result_dtypes(self, dtype: DType) -> list[DType]:
        if not self.searches:
            return [dtype]
        offsets = [limits.offset_dtype(self.plan)]  # a search for indices has the same limit
        return [dtype] + [np.dtype(np.int32)] * bool(self.index_axes) + offsets * self.with_offsets


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear(Job):
    transposed: bool = False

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


@dataclasses.dataclass(frozen=True)
class Sum(Linear):
    """Adds up each window. Transposed, it gives each cell the sum of the windows over it."""

    dtype: DType

    def result_dtypes(self, dtype: DType) -> list[DType]:
        return [self.dtype]


@dataclasses.dataclass(frozen=True)
class Average(Sum):
    count_include_pad: bool
    divisor: int | None  # None is a count of each window's cells


@dataclasses.dataclass(frozen=True)
class Blur(Sum):
    """With binomial weights."""


@dataclasses.dataclass(frozen=True)
class Extend(Linear):
    """Writes out a boundary. Transposed, it adds each copy to its cell."""


@dataclasses.dataclass(frozen=True)
class Unpool(Linear, _Indexed):
    """Writes each value at its index. Transposed, it reads back those that were kept."""

    keeps_all: bool = False  # the values at a repeated index add up, or else the last is kept
    spoils_mistakes: bool = True  # an index out of range gives NaN, or else zero

    def derivative(self) -> Self:
        return dataclasses.replace(self, spoils_mistakes=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Statistic(Job):
    """A function `f` of each window's cells, or one of its derivatives.

    With `directions` `u, v...` it is `f''(x)[u, v...]`. Transposed, the first direction is a
    cotangent `c`, and the result is the gradient of `c . f'(x)[v...]`. Derivatives are symmetric,
    so those two forms hold each other's transposes, at every order.
    """

    order: int = 0  # the number of directions
    p_order: int = 0  # how often it is differentiated in `p` too
    transposed: bool = False
    with_residuals: bool = False  # `f` also gives what its first derivative needs of each window

    @property
    def is_derivative(self) -> bool:
        return bool(self.order or self.p_order)

    def result_shape(self, shape: Shape) -> Shape:
        return shape if self.transposed else pooled_shape(shape, self.plan)

    def result_dtypes(self, dtype: DType) -> list[DType]:
        """Directions and derivatives are in float32 at least."""
        wide = accumulator(mean_dtype(dtype))
        if self.is_derivative:
            return [wide]
        return [mean_dtype(dtype), *self.residual_dtypes(wide) * self.with_residuals]

    def residual_dtypes(self, wide: DType) -> list[DType]:
        return [wide] * 2


@dataclasses.dataclass(frozen=True)
class Power(Statistic):
    p: float | None  # above 0. None if it is an operand, which may hold any number


@dataclasses.dataclass(frozen=True)
class Norm(Power):
    like_torch: bool  # take no absolute value, and scale a partial window up to a full one


@dataclasses.dataclass(frozen=True)
class PowerMean(Power):
    eps: float

    NEAR_ZERO: ClassVar = 1 / 32  # under it, terms are too near 1 to tell apart: `p` is an operand


@dataclasses.dataclass(frozen=True)
class LogSumExp(Statistic):
    pass


@dataclasses.dataclass(frozen=True)
class Variance(Statistic):
    ddof: float
    is_root: bool

    def residual_dtypes(self, wide: DType) -> list[DType]:
        return [wide] * (4 if self.is_root else 3)


@dataclasses.dataclass(frozen=True)
class Median(Statistic):
    def residual_dtypes(self, wide: DType) -> list[DType]:
        return [np.dtype(np.uint32)] * 2


@dataclasses.dataclass(frozen=True)
class Regions:
    """Has no plan, since its boxes are data. It takes maps, then the boxes, then any offsets.

    Transposed, it takes a cotangent in place of the maps, and gives a gradient for each of them.
    """

    name: str
    layout: Layout
    _: dataclasses.KW_ONLY
    transposed: bool = False
    is_derivative: bool = False  # a bad box then gives zeros, and not NaN

    @property
    def inputs(self) -> int:
        """How many operands come before the boxes."""
        return 1 if self.transposed else len(self.layout.maps)

    @property
    def work_is_data(self) -> bool:
        """Whether the sizes of the boxes decide how many cells it reads."""
        return False

    def result_shapes(self, shape: Shape, boxes_shape: Shape) -> list[Shape]:
        if self.transposed:
            return self.layout.map_shapes(shape)
        return [self.layout.result_shape(shape, boxes_shape)]


@dataclasses.dataclass(frozen=True)
class RegionAverage(Regions):
    """Averages interpolated samples."""

    sampling_ratio: int | None  # None is about one sample for each cell
    aligned: bool

    @property
    def work_is_data(self) -> bool:
        return self.sampling_ratio is None


@dataclasses.dataclass(frozen=True)
class RegionWinners(Regions):
    """Gives each bin's maximum, and if asked the winner's place among all images, or -1."""

    with_offsets: bool = False

    @property
    def work_is_data(self) -> bool:
        return True

    def result_shapes(self, shape: Shape, boxes_shape: Shape) -> list[Shape]:
        return super().result_shapes(shape, boxes_shape) * (1 + self.with_offsets)


@dataclasses.dataclass(frozen=True)
class RegionCollect(Regions):
    """Reads the cell that each bin's offset names."""
