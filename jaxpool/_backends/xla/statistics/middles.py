"""What the medians of short and of long windows share. They compare integer *keys*, not cells.

A median's residuals say where its two middle cells are, which may be one and the same. Equal cells
are ranked in the row-major order of the window.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.keys import from_keys, key_ends, to_keys
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._dtypes import is_float
from jaxpool._geometry.windows import Plan, Window
from jaxpool._jobs import Median
from jaxpool._types import DType

NOWHERE = np.uint32(2**32 - 1)  # the middle of a window that is empty, or NaN


def as_windows(plan: Plan) -> tuple[Window, ...]:
    """Any other entry is a whole axis."""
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
    def needs_middles(self) -> bool:
        return self.job.with_residuals or self.job.is_derivative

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
        """From the highest key among a window's cells."""
        return (top == self.highest) & is_float(self.x.dtype)

    def _cell(self, key: Array) -> Array:
        if is_float(self.x.dtype):
            return from_keys(key, self.wide)
        return ((key ^ self.lowest).astype(self.x.dtype) if self._is_unsigned else key).astype(
            self.wide
        )

    def between(self, lower: Array, upper: Array) -> Array:
        """The mean of the cells that have these keys."""
        if lower is upper:
            return self._cell(lower)
        if not is_float(self.x.dtype):
            floor = (lower & upper) + ((lower ^ upper) >> 1)
            return self._cell(floor) + ((lower ^ upper) & 1).astype(self.wide) / 2
        a, b = self._cell(lower), self._cell(upper)
        return jnp.where(lower == upper, a, jnp.where(jnp.isinf(a + b), a / 2 + b / 2, (a + b) / 2))
