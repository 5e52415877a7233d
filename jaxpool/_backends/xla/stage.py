"""A stage is one pass over an array. Every operator is a few stages, run forwards or backwards.

A *tap* is one position of the window, taken for all windows at once, so it has the shape of the
output. A *cover* is its mirror image: one of the windows that hold a cell, taken for all cells
at once. An *offset* numbers the cells of a whole window in row-major order.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._dtypes import cast_count
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Fill, Table

_State = TypeVar("_State")


def as_offsets(count: int | Table) -> Table:
    return cast_count(count, np.dtype(np.uint32))


class OffsetRange(NamedTuple):
    """The offsets that lead from a window to a cell. `width` is 0 if it does not hold the cell."""

    first: int | Table
    width: int | Table

    @property
    def lands(self) -> bool | Table:
        """Whether the window holds the cell."""
        return self.width > 0

    def rest(self, offsets: Array) -> Array:
        """Returns the part of `offsets` that earlier stages added. It wraps around below 0."""
        return lax.sub(offsets, cast_count(self.first, offsets.dtype))

    def holds(self, offsets: Array) -> Array:
        return lax.lt(self.rest(offsets), cast_count(self.width, offsets.dtype))


# Computes whether a window gives a cell anything, and what, from an `OffsetRange` and the window's
# entry in each of some arrays. It must give nothing or 0 if those entries are 0.
Contribution: TypeAlias = Callable[..., tuple[bool | Table, Array]]


def or_zero(is_given: bool | Table, term: Array) -> Array:
    """Selects, since a product would pass a NaN on to the cells that are given nothing."""
    return jnp.where(is_given, term, 0)


class Stage(Protocol):
    @property
    def tap_axes(self) -> Axes:
        """The axes of each tap along which further taps are stacked."""
        return ()

    @property
    def cover_axes(self) -> Axes:
        """The axes of each cover along which further covers are stacked."""
        return ()

    @property
    def widens_each_cover(self) -> bool:
        """Whether `spread` is fastest if a cotangent is widened and scaled cover by cover."""
        return False

    def taps(self, x: Array, fill: Fill) -> list[Array]:
        """Returns the taps of `x` in row-major order, with `fill` where there is no cell."""

    def tap_ranges(self) -> list[OffsetRange]:
        """Returns the offsets that lead through each tap."""

    def reduce(self, x: Array, reduction: Reduction) -> Array:
        return reduction.fold(self.taps(x, reduction.identity(x.dtype)), self.tap_axes)

    def spread(
        self, contribution: Contribution, ys: Sequence[Array], reduction: Reduction, dtype: DType
    ) -> Array:
        """Runs backwards: each cell combines the contributions of the windows that hold it."""

    def covers(self, y: Array, fill: Fill) -> list[Array]:
        """Returns the covers of `y`, not yet `flattened`, with `fill` where there is no window."""

    def flattened(self, blocks: Array) -> Array:
        """Gives covers, once they are combined, the shape of the input."""
        return blocks


class Fork(NamedTuple):
    """Pipelines that each pool a part of the window, and whose results are then merged."""

    branches: tuple["Pipeline", ...]


Pipeline: TypeAlias = tuple[Stage | Fork, ...]


def walk(
    pipeline: Pipeline,
    state: _State,
    apply: Callable[[Stage, _State], _State],
    merge: Callable[[_State, _State], _State],
    between: Callable[[_State], _State] = lambda state: state,
) -> _State:
    """Applies each stage to `state` in turn, and merges the results of a fork's branches."""
    for position, stage in enumerate(pipeline):
        if position:
            state = between(state)
        if isinstance(stage, Fork):
            state = merge(*(walk(each, state, apply, merge, between) for each in stage.branches))
        else:
            state = apply(stage, state)
    return state


def backwards(pipeline: Pipeline) -> Pipeline:
    return tuple(
        Fork(tuple(map(backwards, stage.branches))) if isinstance(stage, Fork) else stage
        for stage in reversed(pipeline)
    )
