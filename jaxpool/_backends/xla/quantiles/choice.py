"""Chooses how XLA finds quantiles."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.quantiles.bisection import LongBisection, ShortBisection, has_short_sides
from jaxpool._backends.xla.quantiles.formula import as_windows
from jaxpool._backends.xla.quantiles.networks import ByNetwork
from jaxpool._backends.xla.quantiles.short import is_short
from jaxpool._backends.xla.quantiles.sorting import BySorting, ByWavelets, has_disjoint_windows
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.statistics.merging import Merger
from jaxpool._geometry.windows import resized
from jaxpool._jobs import Quantile
from jaxpool._reductions import Reduction


class _OneByOne(Formula[Quantile]):
    """Finds each quantile of short windows by itself. XLA runs a shared network far slower."""

    def _each(self, *arrays: Array) -> Iterator[tuple[Formula[Quantile], list[Array]]]:
        """Yields the formula for each quantile, and its part of `arrays`."""
        for i, q in enumerate(self.job.q):
            operands = self.merger, self.x, self.mask, self.p, self.weights, self.filled
            own = formula(dataclasses.replace(self.job, q=(q,)), *operands)
            yield own, [lax.index_in_dim(each, i, self.job.q_axis) for each in arrays]

    def _joined(self, parts: Sequence[Array]) -> Array:
        shape = resized(self.job.pooled_shape(self.x.shape), {self.job.q_axis: 1})
        parts = [jnp.broadcast_to(part, shape) for part in parts]
        return jnp.concatenate(self.merger.tuning.materialize(parts), self.job.q_axis)

    def values(self) -> tuple[Array, list[Array]]:
        values, residuals = zip(*(own.values() for own, _ in self._each()), strict=True)
        return self._joined(values), list(map(self._joined, zip(*residuals, strict=True)))

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        return self._joined([own.jvp(kept, tangent) for own, kept in self._each(*residuals)])

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        terms = [own.vjp(kept, y) for own, (y, *kept) in self._each(cotangent, *residuals)]
        return Reduction.SUM.fold(self.merger.tuning.materialize(terms), ())


def formula(job: Quantile, merger: Merger, *operands: Any) -> Formula[Quantile]:
    if not is_short(job):
        sorting = BySorting if has_disjoint_windows(job) else ByWavelets
        return (LongBisection if has_short_sides(job) else sorting)(job, merger, *operands)
    if len(job.q) > 1:
        return _OneByOne(job, merger, *operands)
    taps = math.prod(window.size for window in as_windows(job.plan))
    bisects = job.serves_a_derivative and merger.tuning.bisects_for_gradient(taps)
    return (ShortBisection if bisects else ByNetwork)(job, merger, *operands)
