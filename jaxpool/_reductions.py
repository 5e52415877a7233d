"""The three ways to combine cells."""

import enum
import functools
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool import _dtypes
from jaxpool._types import Axes, DType, HostArray
from jaxpool._versions import MAXIMUM_DROPS_NAN

# True while a kernel is traced for a program that XLA may partition. In every version of JAX, a
# maximum across devices drops NaN.
may_span_devices = jax.make_user_context(False)


class Reduction(enum.IntEnum):
    MAX = enum.auto()
    MIN = enum.auto()
    SUM = enum.auto()

    @property
    def combine(self) -> Callable[[Array, Array], Array]:
        return {Reduction.MAX: lax.max, Reduction.MIN: lax.min, Reduction.SUM: lax.add}[self]

    def identity(self, dtype: DType) -> HostArray:
        """What padding holds: the worst value, or zero."""
        if self is Reduction.SUM:
            return np.zeros((), dtype)
        lowest, highest = _dtypes.extremes(dtype)
        return np.asarray(lowest if self is Reduction.MAX else highest, dtype)

    def fold(self, terms: Iterable[Array], stacked: Axes, keeps_nan: bool = True) -> Array:
        """Combines `terms` with each other, and then along their `stacked` axes."""
        total: Array = functools.reduce(self.combine, terms)
        if not stacked:
            return total
        reduce = {Reduction.MAX: lax.reduce_max, Reduction.MIN: lax.reduce_min}.get(
            self, lax.reduce_sum
        )
        result: Array = reduce(total, stacked)
        drops_nan = (MAXIMUM_DROPS_NAN or may_span_devices.value) and _dtypes.is_float(total.dtype)
        if self is Reduction.SUM or not (keeps_nan and drops_nan):
            return result
        # A sum of squares is NaN only if a term is, and that library adds faster than XLA tests.
        return jnp.where(jnp.isnan(lax.reduce_sum(total * total, stacked)), np.nan, result)
