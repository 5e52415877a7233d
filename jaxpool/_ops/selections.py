"""The keywords that every pool shares. They say which cells count, and which windows are empty.

An operator pools every window. `filled_windows` finds those that have enough cells, and `or_empty`
replaces the results of the others, whose cotangents are then zero. A zero does not stop a NaN in
the gradient of a statistic, so a statistic's job is also told which windows are filled.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._dtypes import constant, is_float, mean_dtype, sum_dtype
from jaxpool._geometry import counts, limits
from jaxpool._geometry.windows import Plan, has_padding, unpooled_shape
from jaxpool._jobs import Presence, SegmentSum, SegmentWinners, Sum, Winners
from jaxpool._ops.entry import chosen, in_plain_jax, lined_up
from jaxpool._primitives import pools
from jaxpool._reductions import Reduction
from jaxpool._types import DType

_MOST_COUNTED = 2**32 - 1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Selection:
    """A call's shared keywords, and its segment ids."""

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

    @property
    def replaces_empties(self) -> bool:
        """Whether an empty window may need another result than its kernel gives."""
        return self.empty_value is not None or self.min_count > 1

    def widened(self, x: Array) -> Array:
        """Returns `x` in 64 bits if its weights are float64, whose range float32 lacks."""
        has_wide_weights = self.weights is not None and self.weights.dtype == np.float64
        if not has_wide_weights or x.dtype in (np.int64, np.uint64):
            return x
        return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)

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

    def totals(self, name: str, x: Array, plan: Plan) -> Array:
        """Returns each window's total weight. Planes with the same weights share one total."""
        arrays, dtype = jax.tree.leaves(self.operands), self.weights.dtype
        shape = unpooled_shape(lax.broadcast_shapes(*(each.shape for each in arrays)), plan)
        # The ones are sharded like `x`, because the gradient in the weights follows them.
        ones = in_plain_jax(name, lambda *_: lax.full(shape, 1, dtype), shape, x, *arrays)
        return self.sums(name, ones, plan, dtype)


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
    name: str, x: Array, selection: Selection, plan: Plan, least: int = 1
) -> Array | None:
    """Returns a mask of the windows that have `max(min_count, least)` cells or more.

    It returns None if the other windows need no new value, or there are none. `plan` must have no
    boundary.
    """
    mask, ids = selection.mask, selection.ids
    least = min(max(least, selection.min_count), _MOST_COUNTED)
    job = Presence(name, plan, mask is not None or ids is not None, least)
    if not selection.replaces_empties or not (job.reads_mask or has_padding(plan) or least > 1):
        return None
    if not job.reads_mask:
        limits.check_counts(plan)
    mask = lax.full((1,) * x.ndim, True) if mask is None else mask
    if ids is not None:
        mask = jnp.broadcast_to(mask, jnp.broadcast_shapes(mask.shape, ids.shape))
    return pools.bind(job, mask, ids=ids)[0]


def without_windows(name: str, filled: Array | None, are_empty: Array) -> Array:
    """Returns the mask `filled`, where None is all true, without the windows that `are_empty`."""
    if filled is None:
        return lax.bitwise_not(are_empty)
    shape = lax.broadcast_shapes(filled.shape, are_empty.shape)
    return in_plain_jax(name, lambda a, b: lax.bitwise_and(~a, b), shape, are_empty, filled)


def or_empty(
    name: str, y: Array, filled: Array | None, selection: Selection, like: Reduction = Reduction.SUM
) -> Array:
    """Gives the empty windows their `empty_value`, or else the identity of the reduction `like`."""
    if filled is None:
        return y
    given, usual = selection.empty_value, constant(like.identity(y.dtype), y.dtype)
    return chosen(name, filled, y, usual if given is None else given)
