"""Scatters and gathers along one axis, by ids that may differ from row to row."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._dtypes import constant
from jaxpool._geometry.windows import resized
from jaxpool._reductions import Reduction
from jaxpool._sharding import sharded_by_use


def positions(indices: Array, cells: int) -> tuple[Array, Array]:
    """`indices` in int32, with -1 for any out of range; and which of those were not -1."""
    if indices.dtype.itemsize < 4:
        indices = indices.astype(np.int32)
    inside = (indices >= 0) & (indices <= cells - 1)
    is_mistake = ~inside & (indices != -1) if indices.dtype.kind == "i" else ~inside
    return jnp.where(inside, indices.astype(np.int32), -1), is_mistake


def by_rows(function: Callable[..., Array], x: Array, ids: Array, axis: int, *more: Array) -> Array:
    """`function` takes the part of `x` that shares a vector of ids, with `axis` first, and those.

    It also takes a vector of each of `more`, whose other axes are like those of `ids`. Mapping over
    the other axes, not indexing them, needs no collective when they are sharded.
    """
    shared = [other for other in range(x.ndim) if other != axis and ids.shape[other] == 1]

    def mapped(x: Array, vectors: list[Array]) -> Array:
        place = sum(other < axis for other in shared)
        return jnp.moveaxis(function(jnp.moveaxis(x, place, 0), *vectors), 0, place)

    for other in sorted({*range(x.ndim)} - {axis, *shared}, reverse=True):
        place = sum(kept < other for kept in (axis, *shared))
        mapped = jax.vmap(mapped, (place, int(axis < other)), place)
    shape = jnp.broadcast_shapes(x.shape, resized(ids.shape, {axis: 1}))
    return mapped(jnp.broadcast_to(x, shape), [lax.squeeze(each, shared) for each in (ids, *more)])


def scattered(x: Array, ids: Array, axis: int, count: int, reduction: Reduction) -> Array:
    def row(x: Array, ids: Array) -> Array:
        nothing = constant(reduction.identity(x.dtype), x.dtype)
        table = lax.full_like(x, nothing, shape=(count, *x.shape[1:]))
        if 0 in table.shape:
            return table
        method = "add" if reduction is Reduction.SUM else reduction.name.lower()
        return cast(
            Array, getattr(table.at[ids], method)(x, mode="drop", wrap_negative_indices=False)
        )

    return by_rows(row, x, ids, axis)


def gathered(table: Array, ids: Array, axis: int, mode: str = "clip") -> Array:
    """Each cell's entry. An absent cell gets any, or with `mode="fill"`, 0."""

    def row(table: Array, ids: Array) -> Array:
        if 0 in table.shape:
            return lax.full_like(table, 0, shape=(ids.size, *table.shape[1:]))
        ids = sharded_by_use(ids)
        return table.at[ids].get(mode=mode, fill_value=0, wrap_negative_indices=False)

    return by_rows(row, table, ids, axis)


def cell_counts(ids: Array, mask: Array | None, axis: int, count: int) -> Array:
    ones = lax.full(ids.shape, 1, np.int32) if mask is None else mask.astype(np.int32)
    ones = jnp.broadcast_to(ones, resized(ones.shape, {axis: ids.shape[axis]}))
    return scattered(ones, ids, axis, count, Reduction.SUM)
