"""Holds all the maps as one matrix for each group, with a row of channels for each cell."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.regions.tuning import RegionTuning
from jaxpool._backends.xla.scatters import add_rows, read_rows
from jaxpool._dtypes import accumulator
from jaxpool._geometry.regions import Layout
from jaxpool._types import DType, Shape

read, add = jax.vmap(read_rows), jax.vmap(add_rows)  # each group has rows of its own


def reader(
    tuning: RegionTuning, layout: Layout, maps: Sequence[Array], reads: int
) -> Callable[[Array], Array]:
    """Returns a function that reads rows, widened to float32. Each group reads about `reads`."""
    groups, channels = maps[0].shape[0], maps[0].shape[layout.channel_axis]
    wide = [x.astype(accumulator(x.dtype)) for x in maps]
    has_planes = not layout.channels_last and len(maps) == 1 and channels != 1
    cells = layout.cells()[0]
    has_few_reads = not (is_symbolic_dim(reads) or is_symbolic_dim(cells)) and reads < cells
    if not (tuning.reads_in_place and has_planes and has_few_reads):
        last = (jnp.moveaxis(x, layout.channel_axis, -1) for x in wide)
        matrix = jnp.concatenate([x.reshape(groups, -1, channels) for x in last], 1)
        return functools.partial(read, matrix if layout.channels_last else tuning.in_rows(matrix))
    area = math.prod(layout.maps[0][:2])

    @jax.vmap
    def read_planes(planes: Array, rows: Array) -> Array:
        return planes.at[rows // area, :, rows % area].get(mode="clip", wrap_negative_indices=False)

    return functools.partial(read_planes, wide[0].reshape(groups, -1, channels, area))


def to_maps(layout: Layout, matrix: Array, shapes: Sequence[Shape], dtype: DType) -> list[Array]:
    def to_map(part: Array, shape: Shape) -> Array:
        others = list(shape)
        channels = others.pop(layout.channel_axis)
        return jnp.moveaxis(part.reshape(*others, channels), -1, layout.channel_axis).astype(dtype)

    return list(map(to_map, lax.split(matrix, layout.cells(), 1), shapes))


def as_results(tuning: RegionTuning, layout: Layout, bins: Array) -> Array:
    """Moves the channels of `bins`, which are last, to where the caller has them."""
    return bins if layout.channels_last else jnp.moveaxis(tuning.in_rows(bins), -1, -3)


@jax.vmap
def write(x: Array, rows: Array, values: Array) -> Array:
    return x.at[rows].set(values, mode="drop", wrap_negative_indices=False, unique_indices=True)
