"""Picks from short windows by a sorting network over their taps."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.quantiles.short import ShortQuantiles, Taps, count
from jaxpool._reductions import Reduction
from jaxpool._types import Table

_COSTLY_TAPS = 20  # from here on, a network takes longer than two more passes over its taps


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Yields the pairs of Batcher's merge exchange: Knuth, volume 3, algorithm 5.2.2M."""
    steps = [2**power for power in reversed(range((count - 1).bit_length()))]
    for step in steps:
        rounds = [(step, 0), *((larger - step, step) for larger in steps if larger > step)]
        for distance, bit in rounds:
            yield from ((i, i + distance) for i in range(count - distance) if i & step == bit)


def _sorted(keys: Sequence[Array]) -> list[Array]:
    """Sorts elementwise. XLA drops the exchanges on which the picks do not depend."""
    keys = list(keys)
    for i, j in _exchanges(len(keys)):
        keys[i], keys[j] = lax.min(keys[i], keys[j]), lax.max(keys[i], keys[j])
    return keys


def _chosen(ranked: list[Array], earliest: int, position: Table) -> Array:
    key = ranked[earliest]
    for later in range(earliest + 1, len(ranked)):
        key = jnp.where(position >= later, ranked[later], key)
    return key


def _offset(keys: list[Array], key: Array, position: Table) -> Array:
    """Returns the offset of the tap that has this `key`, and that sorts to this `position`.

    If `lesser` taps have lower keys, `position - lesser` equal ones come before it. So its offset
    is the number of taps at which the running count of equal keys is no more than that.
    """
    before = position - count(own < key for own in keys)
    seen = itertools.accumulate((own == key).astype(np.int32) for own in keys)
    return count(n <= before for n in seen).astype(np.uint32)


class ByNetwork(ShortQuantiles):
    def keys_at(self, taps: Taps, positions: list[Table]) -> list[Array]:
        keys, tuning = taps(), self.merger.tuning
        sorts_twice = (
            len(positions) == 2 and self.is_differentiated and tuning.loops_for_each_result
        )
        if sorts_twice and len(keys) >= _COSTLY_TAPS:
            # Each stored pick would run the network, so the second is found from the first.
            (first,) = tuning.materialize(self.keys_at(taps, positions[:1]))
            higher = Reduction.MIN.fold((jnp.where(k > first, k, self.highest) for k in keys), ())
            return [first, jnp.where(count(k <= first for k in keys) > positions[1], first, higher)]
        usual = self.ranks(len(keys))[0].item()  # missing cells can only make a position later
        if self.common_count:
            return _sorted(keys)[usual : usual + len(positions)]
        if tuning.loops_for_each_result:
            ranked = _sorted(keys)
            return [_chosen(ranked, usual, position) for position in positions]
        # A GPU would split that into several kernels. So the picks are moved to where they usually
        # are, by making some of the lowest keys the highest.
        excess = positions[0] - usual
        for i, key in enumerate(keys):
            is_raised = (key == self.lowest) & (excess > 0)
            keys[i], excess = (
                jnp.where(is_raised, self.highest, key),
                excess - is_raised.astype(np.int32),
            )
        first, second = [*_sorted(keys), self.highest][usual : usual + 2]
        return [first, *(jnp.where(each > positions[0], second, first) for each in positions[1:])]

    def offsets_at(self, taps: Taps, positions: list[Table], keys: list[Array]) -> list[Array]:
        return list(map(functools.partial(_offset, taps()), keys, positions))

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        weights, places = self.weights_and_places(residuals)
        distinct = weights[:1] if self.job.weighs_evenly else weights
        return self.sent_back(places, [cotangent * weight for weight in distinct])
