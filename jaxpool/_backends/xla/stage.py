"""A stage is one pass over an array. Every operator is a few stages, run forwards or backwards.

A *tap* is one position of the window, taken for all windows at once, so it has the shape of the
output. A *cover* is its mirror image: one of the windows that hold a cell, taken for all cells
at once. An *offset* numbers the cells of a whole window in row-major order.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from jax import Array, lax

from jaxpool._dtypes import cast_count
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Fill, Table

_State = TypeVar("_State")


def as_offsets(count: int | Table) -> Table:
    return cast_count(count, np.dtype(np.uint32))


class OffsetRange(NamedTuple):
    """The offsets that lead from a window to a cell; none where it does not hold the cell."""

    first: int | Table
    width: int | Table

    def rest(self, offsets: Array) -> Array:
        """What earlier stages added. Offsets are unsigned, so one under `first` wraps around."""
        return lax.sub(offsets, cast_count(self.first, offsets.dtype))

    def holds(self, offsets: Array) -> Array:
        return lax.lt(self.rest(offsets), cast_count(self.width, offsets.dtype))


# What a window gives a cell, from an `OffsetRange` and its entries in some arrays; 0 from zeros.
Share: TypeAlias = Callable[..., Array]


class Stage(Protocol):
    @property
    def tap_axes(self) -> Axes:
        """Axes of each tap along which further taps are stacked."""

    def taps(self, x: Array, fill: Fill) -> list[Array]:
        """In row-major order, with `fill` where there is no cell."""

    def tap_ranges(self) -> list[OffsetRange]:
        """The offsets that lead through each tap."""

    def reduce(self, x: Array, reduction: Reduction) -> Array: ...

    def spread(
        self, share: Share, ys: Sequence[Array], reduction: Reduction, dtype: DType
    ) -> Array:
        """Runs backwards: each cell combines the shares of `ys` from the windows that cover it."""

    @property
    def cover_axes(self) -> Axes:
        """Axes of each cover along which further covers are stacked."""

    def covers(self, y: Array, fill: Fill) -> list[Array]:
        """With `fill` where there is no window. Their cells may be laid out in blocks."""

    def flattened(self, blocks: Array) -> Array:
        """Combined covers, in the shape of the input."""


class Fork(NamedTuple):
    """Pipelines that share out the cells of a window between them."""

    branches: tuple["Pipeline", ...]


Pipeline: TypeAlias = tuple[Stage | Fork, ...]


def walk(
    pipeline: Pipeline,
    state: _State,
    apply: Callable[[Stage, _State], _State],
    merge: Callable[[_State, _State], _State],
    between: Callable[[_State], _State] = lambda state: state,
) -> _State:
    for position, stage in enumerate(pipeline):
        if position:
            state = between(state)
        if isinstance(stage, Fork):
            state = merge(
                *(walk(branch, state, apply, merge, between) for branch in stage.branches)
            )
        else:
            state = apply(stage, state)
    return state


def backwards(pipeline: Pipeline) -> Pipeline:
    return tuple(
        Fork(tuple(map(backwards, stage.branches))) if isinstance(stage, Fork) else stage
        for stage in reversed(pipeline)
    )
