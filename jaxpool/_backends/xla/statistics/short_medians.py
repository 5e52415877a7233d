"""The medians of short windows, by a sorting network over their taps."""

import itertools
import math
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import OffsetRange
from jaxpool._backends.xla.statistics.middles import NOWHERE, Medians, as_windows
from jaxpool._backends.xla.tuning import Task
from jaxpool._geometry.bins import offset_strides
from jaxpool._geometry.windows import Plan, Window
from jaxpool._reductions import Reduction

_MOST_TAPS = 49  # JAX 0.12 takes half a minute to compile a network of 81 for CPU


def _trimmed(plan: Plan) -> tuple[Window, ...]:
    return tuple(window if window.is_symbolic else window.trimmed() for window in as_windows(plan))


def fits_a_network(plan: Plan) -> bool:
    windows = _trimmed(plan)
    taps = math.prod(window.size for window in windows)
    if is_symbolic_dim(taps) or any(w.is_mostly_padding for w in windows):
        return False
    return 0 < taps <= _MOST_TAPS and Task.MERGE_BACK.terms(windows) <= _MOST_TAPS


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Yields the pairs of Batcher's merge exchange: Knuth, volume 3, algorithm 5.2.2M."""
    steps = [2**power for power in reversed(range((count - 1).bit_length()))]
    for step in steps:
        rounds = [(step, 0), *((larger - step, step) for larger in steps if larger > step)]
        for distance, bit in rounds:
            yield from ((i, i + distance) for i in range(count - distance) if i & step == bit)


def _sorted(keys: Sequence[Array]) -> list[Array]:
    """Sorts elementwise. XLA drops the exchanges on which the middles do not depend."""
    keys = list(keys)
    for i, j in _exchanges(len(keys)):
        keys[i], keys[j] = lax.min(keys[i], keys[j]), lax.max(keys[i], keys[j])
    return keys


class ShortMedians(Medians):
    """The residuals are the offsets of the two middles."""

    def _stage(self, task: Task) -> Sliding:
        windows = _trimmed(self.job.plan)
        stage = Sliding(self.x.ndim, windows, tuple(offset_strides(windows)), 1)
        return self.merger.tuning.tune_stage(task, stage, self.x.shape)

    def _middles(self, keys: list[Array], absent: list[Array] | None) -> tuple[Array, Array]:
        """Returns the keys of the middles. `absent` is 1 for each tap that has no cell.

        Absent taps take the highest and the lowest key by turns. If `a` of the `K` taps are absent,
        rank `r` then sorts to `r + a // 2`. So the middles sort to `(K - 1) // 2` and `K // 2` if
        `a` is even, and to `K // 2 - 1` and `(K - 1) // 2` if it is odd.
        """
        middle = len(keys) // 2
        if absent is None:
            ranked = _sorted(keys)
            return ranked[(len(keys) - 1) // 2], ranked[middle]
        parities = list(itertools.accumulate(absent, lax.bitwise_xor))
        # One less than the lowest key wraps around to the highest.
        floors = (self.lowest - up.astype(self.key_dtype) for up in map(lax.mul, absent, parities))
        ranked = _sorted(list(map(lax.max, keys, floors)))
        either = jnp.where(parities[-1] > 0, ranked[middle - 1], ranked[middle])
        return (either, ranked[middle]) if len(keys) % 2 else (ranked[middle - 1], either)

    def _offset(
        self, keys: list[Array], present: Sequence[Array | int], key: Array, rank: Array | int
    ) -> Array:
        """Returns the offset of the cell that has this `key` and `rank`.

        If `lesser` cells have lower keys, `rank - lesser` equal cells come before it. So its offset
        is the number of taps at which the running count of equal cells is no more than that.
        """

        def counted(is_so: Array, presence: Array | int) -> Array:
            return is_so.astype(np.int32) * presence

        pairs = list(zip(keys, present, strict=True))
        lesser = Reduction.SUM.fold((counted(own < key, n) for own, n in pairs), ())
        seen = itertools.accumulate(counted(own == key, n) for own, n in pairs)
        return Reduction.SUM.fold(((n <= rank - lesser).astype(np.uint32) for n in seen), ())

    def values(self) -> tuple[Array, list[Array]]:
        merger, lowest = self.merger, Reduction.MAX.identity(self.key_dtype)
        presence = merger.presence(self.mask, np.dtype(np.int32))
        cells = self.masked(self.keys(), self.lowest), presence
        stage, padded = merger.with_padding(self._stage(Task.MERGE), cells, (lowest, 0))
        cell_keys, presence = merger.stored(cells, (lowest, 0)) if padded is cells else padded
        keys = stage.taps(cell_keys, lowest)
        present: Sequence[Array | int] = [1] * len(keys)
        absent = None
        if isinstance(presence, Array):
            present = stage.taps(presence, 0)
            absent = [1 - each for each in present]
        count, is_nan = sum(present), self.is_nan(Reduction.MAX.fold(keys, ()))
        lower, upper = self._middles(keys, absent)
        # Store the middles, or the network would run again for the offsets.
        if self.is_differentiated and lower is upper:
            lower = upper = merger.tuning.materialize(lower)
        elif self.is_differentiated:
            lower, upper = merger.tuning.materialize((lower, upper))
        values = jnp.where(count == 0, 0, jnp.where(is_nan, np.nan, self.between(lower, upper)))
        if not self.is_differentiated:
            return values, []
        ranks = [(lower, (count - 1) // 2), (upper, count // 2)]
        offsets = [self._offset(keys, present, *pair) for pair in ranks]
        return values, [jnp.where(is_nan | (count == 0), NOWHERE, each) for each in offsets]

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        stage = self._stage(Task.MERGE)
        taps = zip(stage.tap_ranges(), stage.taps(tangent, 0), strict=True)
        halves = (_contribution(span, tap / 2, *residuals) for span, tap in taps)
        return Reduction.SUM.fold(halves, ())

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        state, unpadded = (cotangent / 2, *residuals), self._stage(Task.MERGE_BACK)
        stage, state = self.merger.with_padding(unpadded, state, (0, 0, 0), is_back=True)
        return stage.spread(lambda *c: (True, _contribution(*c)), state, Reduction.SUM, self.wide)


def _contribution(span: OffsetRange, half: Array, lower: Array, upper: Array) -> Array:
    return jnp.where(span.holds(lower), half, 0) + jnp.where(span.holds(upper), half, 0)
