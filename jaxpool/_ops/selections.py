"""The keywords that every pool shares. They say which cells count, and which windows are empty.

An operator pools as if it had no `min_count` or `empty_value`. `filled_windows` finds the windows
that have enough cells, and `or_empty` replaces the results of the others. Their cotangents are then
zero, so they pass back no gradient.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._dtypes import is_float, mean_dtype, sum_dtype
from jaxpool._geometry import counts, limits
from jaxpool._geometry.windows import Plan, Window, unpooled_shape
from jaxpool._jobs import Presence, SegmentSum, SegmentWinners, Sum, Winners
from jaxpool._ops.entry import chosen, in_plain_jax, lined_up
from jaxpool._primitives import pools
from jaxpool._reductions import Reduction
from jaxpool._types import DType, Shape

_MOST_COUNTED = 2**32 - 1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Selection:
    """A call's shared keywords, and its segment ids. Within an operator, each is an array or None.

    Once it is checked, a selection with a `min_count` over 1 always has an `empty_value`.
    """

    mask: Any = None
    min_count: Any = dataclasses.field(default=1, metadata={"static": True})
    empty_value: Any = None
    weights: Any = None
    ids: Any = None

    def replace(self, **changes: object) -> Self:
        return dataclasses.replace(self, **changes)

    def lined_up(self, x: Array, plan: Plan) -> Self:
        """Gives the arrays as many axes as `x`. The last axis of the ids becomes the pooled one."""
        ids, axis = self.ids, plan[0].axis
        if ids is not None:
            ids = lax.expand_dims(ids, [*range(axis + 1 - ids.ndim), *range(axis + 1, x.ndim)])
        return self.replace(mask=lined_up(self.mask, x), weights=lined_up(self.weights, x), ids=ids)

    def sum_dtype(self, dtype: DType) -> DType:
        """Returns the dtype of a sum of cells of `dtype`. Float weights make that a float."""
        is_fractional = self.weights is not None and is_float(jnp.result_type(self.weights))
        return (mean_dtype if is_fractional else sum_dtype)(dtype)

    def weighed_in(self, dtype: DType) -> Self:
        return self if self.weights is None else self.replace(weights=self.weights.astype(dtype))

    @property
    def operands(self) -> dict[str, Any]:
        return {"mask": self.mask, "weights": self.weights, "ids": self.ids}

    def sums(self, name: str, x: Array, plan: Plan, dtype: DType) -> Array:
        """Returns the weighted sum of the selected cells in each window or segment."""
        job = (Sum if self.ids is None else SegmentSum)(name, plan, dtype)
        return pools.linear(job, x, **self.operands)

    def totals(self, name: str, plan: Plan, dtype: DType) -> Array:
        """Returns each window's total weight. It has length 1 along axes where that is the same."""
        shape = lax.broadcast_shapes(*(each.shape for each in jax.tree.leaves(self.operands)))
        return self.sums(name, lax.full(unpooled_shape(shape, plan), 1, dtype), plan, dtype)


EVERY_CELL = Selection()


def presence_steps(job: Presence, mask: Array, ids: Array | None = None) -> Array:
    """The kernel of `Presence`."""
    if not job.reads_mask:
        cells = counts.real_cells(job.plan, mask.ndim, np.dtype(np.float32))
        return jnp.broadcast_to(cells > float(job.min_count - 1), job.result_shape(mask.shape))
    # The barrier keeps XLA from pooling a constant, very slowly, while it compiles.
    mask = jnp.broadcast_to(lax.optimization_barrier(mask), unpooled_shape(mask.shape, job.plan))
    if job.min_count > 1:
        cells = Selection(ids=ids).sums(job.name, mask, job.plan, np.dtype(np.uint32))
        return cells >= np.uint32(job.min_count)
    kind = Winners if ids is None else SegmentWinners
    return pools.run(kind(job.name, job.plan, (), Reduction.MAX), mask, ids=ids)[0]


def filled_windows(
    name: str, shape: Shape, selection: Selection, plan: Plan, least: int = 1
) -> Array | None:
    """Returns a mask of the windows that have `min_count` cells, and `least` of them too.

    It returns None if the other windows need no new value, or there are none. `shape` is that of
    the input, and `plan` has no boundary.
    """
    mask, ids = selection.mask, selection.ids
    least = min(max(least, selection.min_count), _MOST_COUNTED)
    job = Presence(name, plan, mask is not None or ids is not None, least)
    is_padded = any(isinstance(window, Window) and window.is_padded for window in plan)
    if selection.empty_value is None or not (job.reads_mask or is_padded or least > 1):
        return None
    if not job.reads_mask:
        limits.check_counts(plan)
    mask = lax.full((1,) * len(shape), True) if mask is None else mask
    if ids is not None:
        mask = jnp.broadcast_to(mask, jnp.broadcast_shapes(mask.shape, ids.shape))
    return pools.bind(job, mask, ids=ids)[0]


def without_windows(name: str, filled: Array | None, are_empty: Array) -> Array:
    """Returns the mask `filled`, where None is all true, without the windows that `are_empty`."""
    if filled is None:
        return lax.bitwise_not(are_empty)
    shape = lax.broadcast_shapes(filled.shape, are_empty.shape)
    return in_plain_jax(name, lambda a, b: lax.bitwise_and(~a, b), shape, are_empty, filled)


def or_empty(name: str, y: Array, filled: Array | None, empty_value: Array | int | None) -> Array:
    """Returns `y`, with any `empty_value` in the windows that are not `filled`."""
    return y if filled is None or empty_value is None else chosen(name, filled, y, empty_value)
