"""Scatters and gathers along one axis, by ids that may differ along the other axes."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.fusion import Arrays
from jaxpool._dtypes import constant
from jaxpool._geometry.windows import resized
from jaxpool._reductions import Reduction
from jaxpool._sharding import sharded_by_use


def positions(indices: Array, cells: int) -> tuple[Array, Array]:
    """Returns int32 indices, -1 if out of range, and a mask of those, unless given as -1."""
    if indices.dtype.itemsize < 4:
        indices = indices.astype(np.int32)
    inside = (indices >= 0) & (indices <= cells - 1)
    is_invalid = ~inside & (indices != -1) if indices.dtype.kind == "i" else ~inside
    return jnp.where(inside, indices.astype(np.int32), -1), is_invalid


def read_rows(x: Array, rows: Array, mode: str = "clip") -> Array:
    """Returns `x[rows]`. A row out of range gives the nearest, or with `mode="fill"`, zeros."""
    return x.at[rows].get(mode=mode, fill_value=0, wrap_negative_indices=False)


def add_rows(x: Array, rows: Array, terms: Array) -> Array:
    """Adds `terms` to `x[rows]`, and drops those whose row is out of range."""
    return x.at[rows].add(terms, mode="drop", wrap_negative_indices=False)


def set_rows(x: Array, rows: Array, values: Array) -> Array:
    """Sets `x[rows]`, and drops the values whose row is out of range."""
    return x.at[rows].set(values, mode="drop", wrap_negative_indices=False)


def for_each_row(function: Callable[..., Arrays], x: Array, *more: object) -> Arrays:
    """Maps `function(x, *more)` over all the axes of `x` but the last."""
    for _ in x.shape[:-1]:
        function = jax.vmap(function)
    return function(x, *more)


def by_rows(function: Callable[..., Array], x: Array, ids: Array, axis: int, *more: Array) -> Array:
    """Maps `function(x, ids, *more)` over every axis but `axis` along which `ids` differ.

    It gets `x` with `axis` first, and a vector of `ids` and of each of `more`. Mapping over the
    other axes, unlike indexing them, needs no collective when they are sharded.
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


def scattered(x: Array, ids: Array, axis: int, count: int, by: Reduction = Reduction.SUM) -> Array:
    """Combines the cells that have the same id, into `count` entries along `axis`."""

    def row(x: Array, ids: Array) -> Array:
        nothing = constant(by.identity(x.dtype), x.dtype)
        y = lax.full_like(x, nothing, shape=(count, *x.shape[1:]))
        if 0 in y.shape:
            return y
        scatter = getattr(y.at[ids], "add" if by is Reduction.SUM else by.name.lower())
        return cast(Array, scatter(x, mode="drop", wrap_negative_indices=False))

    return by_rows(row, x, ids, axis)


def gathered(y: Array, ids: Array, axis: int, mode: str = "clip") -> Array:
    """Returns the entry of `y` that each id names along `axis`. `mode` is that of `read_rows`."""

    def row(y: Array, ids: Array) -> Array:
        if 0 in y.shape:
            return lax.full_like(y, 0, shape=(ids.size, *y.shape[1:]))
        return read_rows(y, sharded_by_use(ids), mode)

    return by_rows(row, y, ids, axis)


def cell_counts(ids: Array, mask: Array | None, axis: int, count: int) -> Array:
    ones = lax.full(ids.shape, 1, np.int32) if mask is None else mask.astype(np.int32)
    ones = jnp.broadcast_to(ones, resized(ones.shape, {axis: ids.shape[axis]}))
    return scattered(ones, ids, axis, count)
