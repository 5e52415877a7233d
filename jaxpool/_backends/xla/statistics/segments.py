"""Merges over segments, so that they can use the formulas of windows."""

import dataclasses
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.fusion import Arrays
from jaxpool._backends.xla.scatters import gathered, scattered
from jaxpool._backends.xla.statistics.merging import Merge, Merger, State, each_part
from jaxpool._backends.xla.summation import summation
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, Fill


@dataclasses.dataclass(frozen=True)
class SegmentMerger(Merger):
    """Merges all of a segment's cells at once. A scatter reduces, and a gather broadcasts."""

    ids: Array  # in int32

    @property
    def _segments(self) -> tuple[Array, int, int]:
        return self.ids, self.plan[0].axis, self.plan[0].outputs

    def summed(self, terms: Iterable[Array], stacked: Axes = ()) -> Array:
        (cells,) = terms
        shape = jnp.broadcast_shapes(cells.shape, self.ids.shape)
        return summation(self.tuning, shape, cells.dtype, *self._segments)[1](cells)

    def broadcast(self, y: Array, stacked: Axes = ()) -> Array:
        return gathered(self.tuning.materialize(y), self.ids, self.plan[0].axis)

    def in_turn(self, results: Arrays) -> Arrays:
        """Materializes `results`, so that the next pass over the cells must wait for them.

        Each pass needs a buffer as large as the input. Passes that take turns can reuse one.
        """
        return self.tuning.materialize(results)

    def reduced(self, cells: Array, reduction: Reduction) -> Array:
        if reduction is Reduction.SUM:
            return self.summed([cells])
        return scattered(lax.stop_gradient(cells), *self._segments, reduction)

    def window_sums(self, cells: Array) -> Array:
        return self.summed([cells])

    def merged(
        self, cells: State, absent: Sequence[Fill], merge: Merge[State], by_sums: bool = False
    ) -> State:
        return merge([cells], ())

    def merged_back(self, windows: State, absent: Sequence[Fill], merge: Merge[State]) -> State:
        return each_part(lambda y, _: self.broadcast(y), windows, absent)
