"""Picks from short windows by bisection, whose loops compile far sooner than a large network."""

from collections.abc import Callable, Sequence
from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.quantiles.short import ShortQuantiles, Taps, count
from jaxpool._types import Table


class ByBisection(ShortQuantiles):
    def _largest(
        self,
        taps: Taps,
        positions: list[Table],
        least: Array,
        bits: int,
        limit: Callable[[Array, int], Array],
    ) -> list[Array]:
        """Returns for each position the largest `n` that has no more taps than that before it.

        A tap comes before `n` if its key is under `limit(n, offset)`. From the highest of the
        `bits` of `n - least`, each is set if that still holds with it.
        """
        wanted = jnp.stack([jnp.broadcast_to(each, self.pooled_shape) for each in positions])

        def step(n: Array, bit: Array) -> tuple[Array, None]:
            before = count(key[None] < limit(n + bit, offset) for offset, key in enumerate(taps()))
            return jnp.where(before <= wanted, n + bit, n), None

        start = jnp.broadcast_to(least, wanted.shape)
        return list(lax.scan(step, start, 1 << lax.iota(least.dtype, bits), reverse=True)[0])

    def keys_at(self, taps: Taps, positions: list[Table]) -> list[Array]:
        bits = 8 * self.keys.dtype.itemsize
        return self._largest(taps, positions, self.lowest, bits, lambda key, _: key)

    def offsets_at(self, taps: Taps, positions: list[Table], keys: list[Array]) -> list[Array]:
        stacked, least, bits = jnp.stack(keys), jnp.zeros((), np.uint32), len(taps()).bit_length()
        return self._largest(
            taps,
            positions,
            least,
            bits,
            lambda n, offset: jnp.where(offset < n, stacked + 1, stacked),
        )

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        def add(pick: Array, sums: Array) -> Array:
            places, terms = self.places_and_terms(residuals, cotangent, pick)
            return sums + self.sent_back([places], [terms])

        return cast(
            Array, lax.fori_loop(0, self.pick_count, add, jnp.zeros(self.x.shape, self.wide))
        )
