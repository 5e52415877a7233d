"""Finds one quantile of short windows, by slices and pads alone, so shards exchange only halos."""

import abc
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.cuts import take
from jaxpool._backends.xla.quantiles.formula import Picks, Quantiles, as_windows
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import OffsetRange
from jaxpool._backends.xla.tuning import Task
from jaxpool._geometry.bins import offset_strides
from jaxpool._jobs import Quantile
from jaxpool._reductions import Reduction
from jaxpool._types import Fill, Table

_MOST_TAPS = 49  # JAX 0.12 takes half a minute to compile a network of 81 for CPU
_MOST_TAPS_IN_ALL = 4 * _MOST_TAPS  # over all the quantiles, since each is compiled by itself
_MOST_PADDED_TAPS = 16  # an accelerator compiles more of them slowly, into several kernels

# Slices the keys. A loop calls it in its body, or else XLA would store every tap.
Taps: TypeAlias = Callable[[], list[Array]]


def is_short(job: Quantile) -> bool:
    """Whether the job's places are offsets. Every route must agree on that."""
    windows = as_windows(job.plan)
    taps = math.prod(window.size for window in windows)
    if is_symbolic_dim(taps) or any(w.is_mostly_padding for w in windows):
        return False
    is_small = 0 < taps <= _MOST_TAPS and taps * len(job.q) <= _MOST_TAPS_IN_ALL
    return is_small and Task.MERGE_BACK.terms(windows) <= _MOST_TAPS


def _total(terms: Iterable[Array]) -> Array:
    return Reduction.SUM.fold(terms, ())


def count(conditions: Iterable[Array]) -> Array:
    return _total(each.astype(np.int32) for each in conditions)


class ShortQuantiles(Quantiles):
    """A place is an offset. A pick's *position* is its rank among all the taps of its window.

    A tap that has no cell gets the lowest key, and so comes first.
    """

    @abc.abstractmethod
    def keys_at(self, taps: Taps, positions: list[Table]) -> list[Array]: ...

    @abc.abstractmethod
    def offsets_at(self, taps: Taps, positions: list[Table], keys: list[Array]) -> list[Array]: ...

    @functools.cached_property
    def _stage(self) -> Sliding:
        return Sliding(self.x.ndim, self.windows, tuple(offset_strides(self.windows)), 1)

    def _padded(self, task: Task, arrays: list[Array], fill: Fill) -> tuple[Sliding, list[Array]]:
        """Stores the padding of `arrays` where that pays. Returns the stage that reads them."""
        stage, tuning = self._stage, self.merger.tuning
        if tuning.loops_for_each_result or task.terms(self.windows) > _MOST_PADDED_TAPS:
            cuts, stage = (
                stage.with_padded_covers() if task.is_backward else stage.with_padded_taps()
            )
            if cuts:
                arrays = [tuning.materialize(take(each, cuts, fill)) for each in arrays]
            if not tuning.loops_for_each_result:
                return stage, arrays
        return tuning.tune_stage(task, stage, self.x.shape), arrays

    def _counts(self, keys: list[Array]) -> int | Array:
        """Counts by the keys, unless a cell may have the lowest, or planes can share the work."""
        is_shared = self.mask is None or self.mask.shape != self.x.shape
        keys_tell = self.may_hold_nan or self.x.dtype.itemsize < 4
        if (
            self.common_count
            or not keys_tell
            or (is_shared and self.merger.tuning.loops_for_each_result)
        ):
            return self.counts(self.mask)
        return count(key != self.lowest for key in keys)

    def picks(self) -> Picks:
        tuning, fill = self.merger.tuning, Reduction.MAX.identity(self.keys.dtype)
        cells = self.masked(self.keys, self.lowest)
        stage, (padded,) = self._padded(Task.MERGE, [cells], fill)
        taps = functools.partial(
            stage.taps, tuning.materialize(cells) if padded is cells else padded, fill
        )
        keys = taps()
        counts = self._counts(keys)
        positions = [len(keys) - counts + rank for rank in self.ranks(counts)]
        picked = self.keys_at(taps, positions)
        if self.may_hold_nan:
            has_nan = Reduction.MAX.fold(keys, ()) == self.highest
            picked = [jnp.where(has_nan, self.highest, key) for key in picked]
        if not self.is_differentiated:
            return Picks(picked, [], counts)
        picked = tuning.materialize(picked)  # or else they would be found again for their offsets
        return Picks(picked, self.offsets_at(taps, positions, picked), counts)

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        taps = list(zip(self._stage.tap_ranges(), self._stage.taps(tangent, 0), strict=True))
        return _total(
            _total(jnp.where(span.holds(place), tap, 0) for span, tap in taps) * weight
            for weight, place in zip(*self.weights_and_places(residuals), strict=True)
        )

    def sent_back(self, places: list[Array], terms: list[Array]) -> Array:
        """Adds each of `terms` to the cell at its place. A lone term goes to both places."""

        def contribution(span: OffsetRange, *covers: Array) -> tuple[bool, Array]:
            pairs = zip(covers[: len(places)], itertools.cycle(covers[len(places) :]))
            return True, _total(jnp.where(span.holds(place), term, 0) for place, term in pairs)

        stage, arrays = self._padded(Task.MERGE_BACK, [*places, *terms], 0)
        return stage.spread(contribution, arrays, Reduction.SUM, self.wide)
