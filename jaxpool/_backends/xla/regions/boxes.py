"""Finds where each box lies. Every array here begins with the axes `(groups, boxes)`."""

import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.workarounds import barrier
from jaxpool._dtypes import cast_count
from jaxpool._geometry.regions import Layout


class Extent(NamedTuple):
    """The ends of each box along one axis of its map, in cells."""

    low: Array
    high: Array
    length: Array  # of the map

    def within(self, limit: float) -> "Extent":
        """Shrinks a box that reaches far past `limit` by a power of two, about the origin.

        A corner near the map stays where it is, and one off the map stays off it.
        """
        ends, info = (self.low, self.high), jnp.finfo(self.low.dtype)
        sizes = [jnp.minimum(abs(end), info.max / 4) for end in ends]
        power = lax.reduce_precision(jnp.maximum(*sizes), info.nexp, 0)
        factor, near = limit / jnp.maximum(power, limit), self.length.astype(power.dtype) + 2
        low, high = (
            jnp.copysign(jnp.maximum(size * factor, jnp.minimum(size, near)), end)
            for size, end in zip(sizes, ends, strict=True)
        )
        return Extent(low, high, self.length)


class Placed(NamedTuple):
    extents: tuple[Extent, Extent]  # along the height, and the width
    origin: Array  # the row of the matrix that holds the first cell of its image
    is_real: Array
    is_invalid: Array  # a box that is neither real nor invalid is padding, with image -1


def images(layout: Layout, boxes: Array) -> tuple[Array, Array, Array]:
    """Returns each box's image, whether it is real, and whether it is invalid."""
    is_finite = jnp.isfinite(boxes[..., -4:]).all(-1)
    if layout.images is None:
        return lax.full(is_finite.shape, 0, np.int32), is_finite, ~is_finite
    number, count = boxes[..., 0], cast_count(layout.images, boxes.dtype)
    is_real = is_finite & (number == jnp.floor(number)) & (number >= 0) & (number < count)
    return jnp.where(is_real, number, 0).astype(np.int32), is_real, ~is_real & (number != -1)


def place(layout: Layout, boxes: Array) -> Placed:
    image, is_real, is_invalid = images(layout, boxes)
    corners = jnp.where(is_real[..., None], boxes[..., -4:], 0)
    width, height = (corners[..., axis + 2] - corners[..., axis] for axis in (0, 1))
    area = jnp.where((width > 0) & (height > 0), width * height, -1)

    def of_its_map(values: list[float], dtype: type[np.generic] | np.dtype[np.generic]) -> Array:
        chosen = jnp.broadcast_to(cast_count(values[0], np.dtype(dtype)), area.shape)
        for each, value in zip(layout.maps[1:], values[1:], strict=True):
            least = min(each.least_area, float(jnp.finfo(area.dtype).max))
            chosen = jnp.where(area >= least, cast_count(value, np.dtype(dtype)), chosen)
        return chosen

    heights, widths, scales, _ = map(list, zip(*layout.maps, strict=True))
    lengths = of_its_map(heights, np.int32), of_its_map(widths, np.int32)
    first = of_its_map([0, *itertools.accumulate(layout.cells()[:-1])], np.int32)
    # Rounded once, here: a fused multiply-add could give a box one more sample for each bin.
    scaled = barrier(corners * of_its_map(scales, corners.dtype)[..., None])
    rows, columns = (Extent(scaled[..., 1 - i], scaled[..., 3 - i], lengths[i]) for i in (0, 1))
    return Placed((rows, columns), first + image * lengths[0] * lengths[1], is_real, is_invalid)
