"""The choices of speed in which platforms differ, for the kernels of regions."""

import math
from typing import cast

from jax import Array
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.fusion import Arrays, loop_barrier, plain_barrier
from jaxpool._geometry.windows import ceil_div
from jaxpool._jobs import Regions
from jaxpool._types import Shape


class RegionTuning:
    """The default choices, which suit an accelerator."""

    gathers_each_tap = False  # or else one gather reads all the taps of a step
    reads_in_place = False  # whether few reads of a channels-first map skip transposing it

    def materialize(self, x: Arrays) -> Arrays:
        return plain_barrier(x)

    def step_sizes(self, job: Regions, shape: Shape) -> tuple[int, int]:
        """Returns the boxes in a chunk and the taps in a step, for a result of `shape`."""
        # A step should fill the device, but a tap's row number and weight outweigh a few channels.
        channels = shape[job.layout.channel_axis]
        chunks = 1 if is_symbolic_dim(channels) else ceil_div(16, channels)
        return ceil_div(shape[1], max(chunks, 4 if job.work_is_data else 1)), 16

    def in_rows(self, x: Array) -> Array:
        """Returns `x`, whose rows of channels are about to be gathered or scattered."""
        return x


class GpuRegionTuning(RegionTuning):
    def in_rows(self, x: Array) -> Array:
        # The compiler would move the channels of every gather to suit the caller's layout.
        from jax.experimental.layout import Layout, with_layout_constraint

        return cast(Array, with_layout_constraint(self.materialize(x), Layout((*range(x.ndim),))))


class WithoutLayouts(RegionTuning):
    """A GPU's choices, for a program that cannot hold a layout constraint."""

    def in_rows(self, x: Array) -> Array:
        return self.materialize(x.reshape(x.shape[0], -1)).reshape(x.shape)  # it has one layout


class CpuRegionTuning(RegionTuning):
    gathers_each_tap = True  # XLA would store the result of a gather that is then reduced
    reads_in_place = True

    def materialize(self, x: Arrays) -> Arrays:
        return loop_barrier(x)

    def step_sizes(self, job: Regions, shape: Shape) -> tuple[int, int]:
        # A step's arrays should fit the cache. A scatter uses one thread, and a gather all.
        words, taps = (2**14, 4) if job.transposed else (2**17, 8)
        groups, _, *planes = (16 if is_symbolic_dim(n) else n for n in shape)
        channels = planes.pop(job.layout.channel_axis)
        bins = groups * math.prod(planes)
        boxes = words // (bins * (channels + taps))  # each tap has a row number and a weight
        return max(1, boxes), taps if boxes else min(taps, 2 * channels)


class TpuRegionTuning(RegionTuning):
    def step_sizes(self, job: Regions, shape: Shape) -> tuple[int, int]:
        return ceil_div(shape[1], 16), 16  # small chunks, since a gather's result may be stored
