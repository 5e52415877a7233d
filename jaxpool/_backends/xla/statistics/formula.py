"""The interface of a statistic: its values and first derivatives. The higher ones follow."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Generic, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxpool._backends.xla.statistics.merging import Merger
from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._jobs import Statistic
from jaxpool._types import DType, Fill

AnyStatistic = TypeVar("AnyStatistic", bound=Statistic, covariant=True)


@dataclasses.dataclass(frozen=True)
class Formula(abc.ABC, Generic[AnyStatistic]):
    """A statistic of each window of `x`. JAX must be able to take its methods' JVPs."""

    job: AnyStatistic
    merger: Merger
    x: Array
    mask: Array | None
    p: Array | None

    @property
    def wide(self) -> DType:
        """The dtype of the arithmetic, which is float32 at least."""
        return accumulator(mean_dtype(self.x.dtype))

    @property
    def is_differentiated(self) -> bool:
        return self.job.with_residuals or self.job.is_derivative

    def masked(self, cells: Array, fill: Fill | Array) -> Array:
        return cells if self.mask is None else jnp.where(self.mask, cells, fill)

    @abc.abstractmethod
    def values(self) -> tuple[Array, list[Array]]:
        """Returns the values and the residuals. The residuals are finite when `x` is."""

    @abc.abstractmethod
    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        """Returns the tangent of the values. The caller zeroes `tangent` in the masked cells."""

    @abc.abstractmethod
    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        """Returns the cotangent of `x`. The caller zeroes it in the masked cells."""

    def along_p(self, residuals: Sequence[Array]) -> Array:
        """Returns the derivative of the values in `p`, if that is an operand."""
        raise NotImplementedError(f"{self.job.name} has no derivative in p")
