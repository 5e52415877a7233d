"""What both ways to find a median share: they rank integer keys, and average the two middles."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.keys import from_keys, key_ends, to_keys
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._dtypes import is_float
from jaxpool._geometry.windows import Plan, Window
from jaxpool._jobs import Median
from jaxpool._types import DType

NOWHERE = np.uint32(2**32 - 1)  # the place of the middles of a window that is empty or holds a NaN


def as_windows(plan: Plan) -> tuple[Window, ...]:
    """Returns the plan as `Window`s. In a median's plan, any other entry is a whole axis."""
    return tuple(
        each if isinstance(each, Window) else Window(each.axis, each.length, 1, each.length, 1)
        for each in plan
    )


class Medians(Formula[Median]):
    @property
    def key_dtype(self) -> DType:
        return np.dtype(f"i{self.wide.itemsize}")

    @property
    def lowest(self) -> Array:
        return key_ends(self.wide)[0]

    @property
    def highest(self) -> Array:
        return key_ends(self.wide)[1]

    @property
    def _is_unsigned(self) -> bool:
        return bool(self.x.dtype == f"u{self.wide.itemsize}")

    def keys(self) -> Array:
        x = lax.stop_gradient(self.x)
        if not is_float(x.dtype):
            keys = x.astype(self.key_dtype)
            return keys ^ self.lowest if self._is_unsigned else keys
        return to_keys(x.astype(self.wide))

    def is_nan(self, top: Array) -> Array:
        """Returns whether a window holds a NaN, from `top`, its highest key."""
        return (top == self.highest) & is_float(self.x.dtype)

    def _cell(self, key: Array) -> Array:
        if is_float(self.x.dtype):
            return from_keys(key, self.wide)
        cell = (key ^ self.lowest).astype(self.x.dtype) if self._is_unsigned else key
        return cell.astype(self.wide)

    def between(self, lower: Array, upper: Array) -> Array:
        """Returns the mean of the cells that have these keys, without overflow."""
        if lower is upper:
            return self._cell(lower)
        if not is_float(self.x.dtype):  # `a + b = 2 * (a & b) + (a ^ b)`
            floor = (lower & upper) + ((lower ^ upper) >> 1)
            return self._cell(floor) + ((lower ^ upper) & 1).astype(self.wide) / 2
        a, b = self._cell(lower), self._cell(upper)
        return jnp.where(lower == upper, a, jnp.where(jnp.isinf(a + b), a / 2 + b / 2, (a + b) / 2))
