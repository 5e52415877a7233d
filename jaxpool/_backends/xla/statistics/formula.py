"""What a statistic must provide. Its other derivatives follow from that."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Generic, Self, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._backends.xla.statistics.merging import Merger
from jaxpool._backends.xla.statistics.scales import Scale, Scaled
from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._jobs import Statistic
from jaxpool._types import DType, Fill

_Job = TypeVar("_Job", bound=Statistic, covariant=True)


@dataclasses.dataclass(frozen=True)
class Formula(abc.ABC, Generic[_Job]):
    """A statistic at `x`. Its methods must bear forward mode, in `x` and in `p`."""

    job: _Job
    merger: Merger
    x: Array
    mask: Array | None
    p: Array | None

    @property
    def wide(self) -> DType:
        """The dtype that it is computed in."""
        return accumulator(mean_dtype(self.x.dtype))

    def masked(self, cells: Array, fill: Fill | Array) -> Array:
        return cells if self.mask is None else jnp.where(self.mask, cells, fill)

    @abc.abstractmethod
    def values(self) -> tuple[Array, list[Array]]:
        """And the residuals, which are finite if `x` is."""

    @abc.abstractmethod
    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        """`tangent` is 0 in the masked cells."""

    @abc.abstractmethod
    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        """What it gives the masked cells is ignored."""

    def along_p(self, residuals: Sequence[Array]) -> Array:
        """Returns the derivative of the values in `p`, if that is an operand."""
        raise NotImplementedError(f"{self.job.name} has no derivative in p")


class Weighted(Formula[_Job]):
    """Its slope in a cell is a window's factor, times the cell's weight beside a reference.

    Each window has two residuals, such as its peak and total.
    """

    @abc.abstractmethod
    def slope_keys(self) -> tuple[Scale, Array]: ...

    @abc.abstractmethod
    def slopes(self, peak: Array, total: Array, /) -> tuple[Array, Array]:
        """Each window's reference and factor. A factor of 0 stops even a NaN."""

    @abc.abstractmethod
    def chained(self, derivative: Array) -> Array:
        """Times the part of each cell's slope that its key leaves out."""

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        (scale, keys), tangent = self.slope_keys(), self.masked(self.chained(tangent), 0)
        reference, factor = self.slopes(*residuals)
        peak, total = scale.sums(self.merger, keys, tangent)
        return jnp.where(factor == 0, 0, factor * scale.shift(peak, reference) * total)

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        reference, factor = self.slopes(*residuals)
        total = jnp.where(factor == 0, 0, factor * cotangent)
        state = Scaled(jnp.where(factor == 0, np.inf, reference), total)
        state, cells = self.ready(state)
        scale, keys = cells.slope_keys()
        return cells.chained(scale.shares(self.merger, keys, state))

    def ready(self, state: Scaled) -> tuple[Scaled, Self]:
        """`state` written out, and the formula to send it back with."""
        return self.merger.tuning.materialize(state), self


def times(derivative: Array, slope: Array) -> Array:
    """A cell that no window holds has no derivative, even if it is NaN."""
    return derivative * jnp.where((derivative == 0) & ~jnp.isfinite(slope), 0, slope)
