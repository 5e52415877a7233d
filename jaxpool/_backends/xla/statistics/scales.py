"""Sums of terms that may lie far outside a float's range: `exp(x)`, or a power of `x`.

A scale gives each cell a *key*, which is higher where its term is. It never forms a term, only the
ratio of two, their *weight*.
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics.floats import (
    binary_unit,
    finite,
    power_of_two,
    reciprocal,
    unfused,
)
from jaxpool._backends.xla.statistics.merging import Merger, extreme
from jaxpool._reductions import Reduction
from jaxpool._types import Axes


class Scaled(NamedTuple):
    """`total` times the term of the `reference` of `key`."""

    key: Array
    total: Array | None  # None is 1


class Unmerged(Scaled):
    """`total` times the term of `key` itself."""


class Scale(abc.ABC):
    absent = -math.inf  # the key of a term of 0

    @abc.abstractmethod
    def weight(self, key: Array, reference: Array) -> Array: ...

    def size(self, key: Array) -> Array:
        return key

    def reference(self, peak: Array) -> Array:
        """A key near `peak` whose term is neither 0 nor infinite."""
        return finite(peak)

    def shift(self, peak: Array, reference: Array) -> Array:
        """The weight of the reference of `peak`."""
        return self.weight(peak, reference)

    def _merge(self, merger: Merger, parts: Sequence[Scaled], stacked: Axes) -> Scaled:
        peak = extreme(Reduction.MAX, (self.size(part.key) for part in parts), stacked)
        reference = lax.expand_dims(self.reference(peak), stacked)
        restate = self.weight if isinstance(parts[0], Unmerged) else self.shift
        weights = (restate(part.key, reference) for part in parts)
        terms = (w if p.total is None else w * p.total for p, w in zip(parts, weights, strict=True))
        return Scaled(peak, merger.summed(terms, stacked))

    def sums(
        self, merger: Merger, keys: Array, factors: Array | None = None
    ) -> tuple[Array, Array]:
        """Each window's peak, and the sum of its terms times `factors`, relative to that."""
        cells: Scaled = Unmerged(keys, factors)
        peak, total = merger.merged(cells, (self.absent, 0), functools.partial(self._merge, merger))
        return peak, cast(Array, total)

    def _share(self, part: Scaled, key: Array) -> Array:
        total = cast(Array, part.total)  # only a cell lacks one
        return jnp.where(part.key == np.inf, 0, self.weight(key, part.key) * total)

    def _merge_back(self, parts: Sequence[Scaled], stacked: Axes) -> Scaled:
        if len(parts) == 1 and not stacked:
            return parts[0]
        peak = extreme(Reduction.MIN, (part.key for part in parts), stacked)
        shares = (self._share(part, lax.expand_dims(peak, stacked)) for part in parts)
        return Scaled(peak, Reduction.SUM.fold(shares, stacked))

    def shares(self, merger: Merger, keys: Array, state: Scaled) -> Array:
        """For each cell, its weight beside each window that holds it, times that one's total."""
        return self._share(merger.merged_back(state, (np.inf, 0), self._merge_back), keys)


class Stepped(Scale):
    """A term is `exp(STEP * floor(key))`, and a reference is whole.

    In float32 so few weights are above 0 that none needs an `exp`.
    """

    STEP = 32

    def weight(self, key: Array, reference: Array) -> Array:
        if key.dtype == np.float32:
            lower = jnp.where(key >= reference - 2, math.exp(-2 * self.STEP), np.float32(0))
            lower = jnp.where(key >= reference - 1, math.exp(-self.STEP), lower)
        else:
            lower = jnp.exp(self.STEP * (jnp.floor(key) - reference))
        return jnp.where(key < reference, lower, 1)  # even of infinities and NaN

    def _share(self, part: Scaled, key: Array) -> Array:
        """Needs no test for an absent window, since every weight is finite."""
        return self.weight(key, part.key) * cast(Array, part.total)


class Binary(Scale):
    """A term is `2 ** key`, and a key is whole."""

    def weight(self, key: Array, reference: Array) -> Array:
        return power_of_two(key - reference)


class _Power(Scale):
    """A term is a power of its key."""

    absent = 0.0

    def size(self, key: Array) -> Array:
        return abs(key)

    def reference(self, peak: Array) -> Array:
        # Zeros are in units of 1. Any smaller would overflow their higher derivatives.
        return jnp.where(peak >= np.finfo(peak.dtype).tiny, self.unit(peak), 1)

    @abc.abstractmethod
    def unit(self, peak: Array) -> Array: ...

    def shift(self, peak: Array, reference: Array) -> Array:
        # Only zeros can outweigh the peak. Their total is 0, which infinity would make NaN.
        return jnp.minimum(self.weight(self.reference(peak), reference), 2.0**60)


@dataclasses.dataclass(frozen=True)
class WholePower(_Power):
    """For a small one. Its references are powers of two, so sums that should cancel do."""

    power: int
    may_cancel: bool  # whether terms have both signs

    def unit(self, peak: Array) -> Array:
        return binary_unit(peak)

    def weight(self, key: Array, reference: Array) -> Array:
        weight = lax.integer_pow(key * reciprocal(reference), self.power)
        # A fused multiply-add would round only one of two opposite terms.
        return unfused(weight) if self.may_cancel else weight


@dataclasses.dataclass(frozen=True)
class SteepPower(_Power):
    """For one so high that only the magnitudes next to the peak count."""

    power: float

    def unit(self, peak: Array) -> Array:
        return finite(peak)

    def weight(self, key: Array, reference: Array) -> Array:
        per_unit = reciprocal(binary_unit(reference))
        rise = (key - reference) * per_unit / (reference * per_unit)
        return jnp.where(rise < -0.5, 0, jnp.exp(self.power * jnp.log1p(rise)))
