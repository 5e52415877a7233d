"""What a primitive is asked to do. A job is hashable, holds no arrays, and names no platform.

Beside the array that it works on, a job may take further operands, by name. They have no
derivative, have an axis for each of that array's, and broadcast along those that are not pooled:

- `mask`: false where a cell is absent. It may broadcast along pooled axes too.
- `samples`: those of fractional windows, with a last axis more.
- `offsets`: each winner's number within its window.
- `inputs`: the array in which the winners were found.
- `indices`: where to unpool to.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

import numpy as np
from jax import Array

from jaxpool._geometry import limits
from jaxpool._geometry.windows import Plan, pooled_shape, unpooled_shape
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Shape

# Does a job. It takes the job's array, and its other operands by name.
Kernel: TypeAlias = Callable[..., Array | Sequence[Array]]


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
class Unpool(Linear, _Indexed):
    """Writes each value at its index. Transposed, it reads back those that were kept."""

    spoils_mistakes: bool = True  # a plane with an index out of range is NaN, or else zero

    def derivative(self) -> Self:
        return dataclasses.replace(self, spoils_mistakes=False)
