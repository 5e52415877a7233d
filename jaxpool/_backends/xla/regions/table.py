"""All the maps as one table, `(groups, cells, channels)`, in which a cell's channels are a row."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.tuning import Tuning
from jaxpool._dtypes import accumulator
from jaxpool._geometry.regions import Layout
from jaxpool._types import DType, Shape


def from_maps(layout: Layout, maps: Sequence[Array]) -> Array:
    """In float32 at least."""
    groups, channels = maps[0].shape[0], maps[0].shape[layout.channel_axis]
    parts = [jnp.moveaxis(x, layout.channel_axis, -1).reshape(groups, -1, channels) for x in maps]
    return jnp.concatenate(parts, 1).astype(accumulator(maps[0].dtype))


def to_maps(layout: Layout, table: Array, shapes: Sequence[Shape], dtype: DType) -> list[Array]:
    def to_map(part: Array, shape: Shape) -> Array:
        others = list(shape)
        channels = others.pop(layout.channel_axis)
        return jnp.moveaxis(part.reshape(*others, channels), -1, layout.channel_axis).astype(dtype)

    return list(map(to_map, lax.split(table, layout.cells(), 1), shapes))


def as_results(tuning: Tuning, layout: Layout, bins: Array) -> Array:
    """Moves the channels of `bins`, which are last, to where the caller has them."""
    return bins if layout.channels_last else jnp.moveaxis(tuning.materialize(bins), -1, -3)


@jax.vmap
def read(table: Array, rows: Array) -> Array:
    """A row out of range gives the nearest."""
    return table.at[rows].get(mode="clip", wrap_negative_indices=False)


@jax.vmap
def add(table: Array, rows: Array, values: Array) -> Array:
    """A row out of range is dropped."""
    return table.at[rows].add(values, mode="drop", wrap_negative_indices=False)


@jax.vmap
def write(table: Array, rows: Array, values: Array) -> Array:
    return table.at[rows].set(values, mode="drop", wrap_negative_indices=False, unique_indices=True)
