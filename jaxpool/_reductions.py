"""The three ways to combine cells, and reductions along axes that avoid XLA's faults."""

import enum
import functools
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool import _dtypes
from jaxpool._types import Axes, DType, HostArray
from jaxpool._versions import ADDS_PRODUCTS_ONE_BY_ONE, MAXIMUM_DROPS_NAN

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
        """Returns the value that changes no result: zero for a sum, or else the worst value."""
        if self is Reduction.SUM:
            return np.zeros((), dtype)
        lowest, highest = _dtypes.extremes(dtype)
        return np.asarray(lowest if self is Reduction.MAX else highest, dtype)

    def fold(self, terms: Iterable[Array], stacked: Axes, keeps_nan: bool = True) -> Array:
        """Combines `terms` with each other, and then along their `stacked` axes."""
        total: Array = functools.reduce(self.combine, terms)
        if not stacked:
            return total
        if self is Reduction.SUM:
            return lax.reduce_sum(total, stacked)
        result = (lax.reduce_max if self is Reduction.MAX else lax.reduce_min)(total, stacked)
        drops_nan = (MAXIMUM_DROPS_NAN or may_span_devices.value) and _dtypes.is_float(total.dtype)
        if not (keeps_nan and drops_nan):
            return result
        # The reduction may have dropped a NaN. A sum of squares is NaN only if a term is, and XLA
        # computes it faster than a test of each term.
        return jnp.where(jnp.isnan(lax.reduce_sum(total * total, stacked)), np.nan, result)


def whole_sums(x: Array, axes: Axes, finish: Callable[[Array], Array] = lambda sums: sums) -> Array:
    """Returns `finish` of the sums along `axes`, which remain with length 1.

    A bug in XLA on a CPU: if `x` is a product and the sum keeps an axis of length 1, the terms are
    added one by one, which loses digits. So such axes are summed too. A symbolic axis may turn out
    to have length 1, so there the product is hidden behind a rounding that changes nothing.
    """
    if ADDS_PRODUCTS_ONE_BY_ONE and x.dtype == np.float32 and is_symbolic_dim(x.size):
        x = lax.reduce_precision(x, exponent_bits=8, mantissa_bits=23)
    summed = [axis for axis, length in enumerate(x.shape) if axis in axes or length == 1]
    return lax.expand_dims(finish(lax.reduce_sum(x, summed)), summed)
