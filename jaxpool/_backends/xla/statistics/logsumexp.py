"""Log-sum-exp, with one `exp` for each cell in either direction."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._backends.xla.statistics.floats import finite, rounded
from jaxpool._backends.xla.statistics.formula import Weighted, times
from jaxpool._backends.xla.statistics.scales import Exponential, Scale, Stepped
from jaxpool._jobs import LogSumExp


class LogSumExps(Weighted[LogSumExp]):
    def _cells(self) -> Array:
        return self.masked(self.x.astype(self.wide), -np.inf)

    def slope_keys(self) -> tuple[Scale, Array]:
        if self.windows.is_global:
            return Exponential(), self._cells()
        return Stepped(), rounded(finite(self._cells()) / Stepped.STEP) * Stepped.STEP

    def _rests(self) -> Array | None:
        """Each cell's term, over that of its key."""
        return None if self.windows.is_global else jnp.exp(self._cells() - self.slope_keys()[1])

    def values(self) -> tuple[Array, list[Array]]:
        scale, keys = self.slope_keys()
        peak, total = scale.sums(self.windows, keys, self._rests())
        reference = finite(peak)
        return jnp.where(total == 0, -np.inf, reference + jnp.log(total)), [reference, total]

    def slopes(self, peak: Array, total: Array) -> tuple[Array, Array]:
        return peak, jnp.where(total == 0, 0, 1 / total)

    def chained(self, derivative: Array) -> Array:
        rests = self._rests()
        return derivative if rests is None else times(derivative, rests)
