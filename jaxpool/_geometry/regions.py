"""The static side of regions of interest: the shapes of maps, boxes and results.

*Groups* are leading axes that all three have, as `vmap` makes. With channels first:

- each map is `(*groups, images, channels, height, width)`
- the boxes are `(*groups, *others, 5)`
- the result is `(*groups, *others, channels, *output_size)`

If each group has one image, the maps have no axis of images, and a box has no image number.
"""

from typing import NamedTuple

from jaxpool._types import Shape

LONGEST_SIDE = 2**24  # past this, float32 cannot tell neighbouring cells apart


class Map(NamedTuple):
    height: int
    width: int
    scale: float  # cells for each unit of a box's coordinates
    least_area: float = 0  # of the boxes that this map serves, unless it is the finest


class Layout(NamedTuple):
    maps: tuple[Map, ...]
    images: int | None
    output_size: tuple[int, ...]
    channels_last: bool
    groups: int = 0  # the number of their axes

    @property
    def channel_axis(self) -> int:
        return -1 if self.channels_last else -3

    def _planes(self, channels: int, sides: Shape) -> Shape:
        return (*sides, channels) if self.channels_last else (channels, *sides)

    def result_shape(self, map_shape: Shape, boxes_shape: Shape) -> Shape:
        return *boxes_shape[:-1], *self._planes(map_shape[self.channel_axis], self.output_size)

    def map_shapes(self, result_shape: Shape) -> list[Shape]:
        leading = result_shape[: self.groups] + (() if self.images is None else (self.images,))
        channels = result_shape[self.channel_axis]
        return [leading + self._planes(channels, each[:2]) for each in self.maps]

    def cells(self) -> list[int]:
        """Returns the number of cells of each map, in one channel of one group."""
        images = 1 if self.images is None else self.images
        return [images * each.height * each.width for each in self.maps]
