"""The choices in which platforms differ. They change the speed, and never which cell wins."""

import dataclasses
import enum
import math
from collections.abc import Sequence
from typing import cast

from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.fusion import Arrays, plain_barrier
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Pipeline, Stage
from jaxpool._dtypes import accumulator, rounded
from jaxpool._geometry.bins import Geometry
from jaxpool._geometry.windows import Window, ceil_div
from jaxpool._jobs import Job, Regions
from jaxpool._reductions import Reduction
from jaxpool._types import Shape, Table

_LARGEST_BLOCK = 4096  # a backward stage holds a table with an entry for each cell of a block


class Task(enum.Enum):
    """What a pipeline is for."""

    VALUES = enum.auto()  # a maximum or minimum
    ARGMAX = enum.auto()
    COLLECT = enum.auto()
    COLLECT_BACK = enum.auto()
    SUM = enum.auto()
    SUM_BACK = enum.auto()
    MERGE = enum.auto()
    MERGE_BACK = enum.auto()

    @property
    def is_sum(self) -> bool:
        """Whether it must count each cell once, and needs no offsets."""
        return self in (Task.SUM, Task.SUM_BACK, Task.MERGE, Task.MERGE_BACK)

    @property
    def is_backward(self) -> bool:
        return self in (Task.COLLECT_BACK, Task.SUM_BACK, Task.MERGE_BACK)

    def terms(self, windows: Sequence[Window]) -> float:
        """How many taps or covers one stage would unroll."""
        if not self.is_backward:
            return math.prod(window.size for window in windows)
        if math.prod(window.stride for window in windows) > _LARGEST_BLOCK:
            return math.inf
        return math.prod(min(w.size, ceil_div(w.span, w.stride)) for w in windows)


class Tuning:
    """For a GPU, and any platform without a subclass."""

    def materialize(self, x: Arrays) -> Arrays:
        """Has `x` written out, so that it is not computed again for each use."""
        return plain_barrier(x)

    def in_one_pass(self, task: Task, windows: Sequence[Window], shape: Shape) -> bool:
        """Whether to take all the axes at once, or one after another with an array between."""
        return task.terms(windows) <= 32  # a GPU waits for memory, and has registers to spare

    def tune_geometry(self, task: Task, geometry: Geometry, shape: Shape) -> Geometry:
        return geometry

    def tune_stage(self, task: Task, stage: Sliding, shape: Shape) -> Sliding:
        is_concrete = not any(window.is_symbolic for window in stage.windows)
        return dataclasses.replace(stage, windowed=is_concrete)

    def tune_pipeline(self, task: Task, pipeline: Pipeline, shape: Shape) -> Pipeline:
        """For a pipeline that takes its axes one after another."""
        return pipeline

    def between_stages(self, pipeline: Pipeline, x: Array) -> Array:
        """For a pipeline that goes forward, with values alone."""
        return self.materialize(x)

    def before_long_sum(self, products: Array) -> Array:
        """Returns `products`, in a form whose sum along an axis keeps its digits."""
        return products

    def finished(self, job: Job, y: Arrays) -> Arrays:
        """A kernel's results, as the rest of the program gets them."""
        return y

    def wide_taps(self, stage: Stage, reduction: Reduction, x: Array) -> list[Array]:
        """The taps in float32 at least."""
        taps = stage.taps(rounded(x), reduction.identity(x.dtype))
        return [tap.astype(accumulator(x.dtype)) for tap in taps]

    def best_values(self, stage: Stage, reduction: Reduction, x: Array) -> Array:
        return stage.reduce(x, reduction)

    def selects_winners(self, geometry: Geometry, shape: Shape) -> bool:
        """Whether a search selects each winner, or else takes maxima of values and of offsets."""
        return True

    def shares_a_loop(self, stage: Stage, shape: Shape) -> bool:
        """Whether to force the winners and their offsets into one pass over the input."""
        return False

    def offsets_for_indices(self, fused: Array, materialized: Array) -> Array:
        """Which offsets to make indices of. With `fused`, one kernel gives values and indices."""
        return fused

    def offsets_for_covers(self, stages: Sequence[Stage], shape: Shape, offsets: Array) -> Array:
        """The offsets that a backward pass through `stages` reads."""
        return offsets

    def sums_back_by_reduce_window(self, geometry: Geometry) -> bool:
        """Whether a sum's gradient is JAX's own transpose, instead of a pass over covers."""
        return False

    @property
    def loops_for_each_result(self) -> bool:
        """Whether XLA does, and so writes out whatever several results share, pads included."""
        return False

    def scatters_in_float64(self, channels: int) -> bool:
        """Whether a scatter of float32 rows with so many channels is still fast in float64."""
        return True

    def region_steps(self, job: Regions, shape: Shape) -> tuple[int, int]:
        """How many boxes of each group make a chunk, and how many taps a step.

        `shape` is that of the pooled array. A step should fill the device, but each of its taps
        has a row and a weight, which would outweigh a few channels.
        """
        channels = shape[job.layout.channel_axis]
        chunks = 1 if is_symbolic_dim(channels) else ceil_div(16, channels)
        return ceil_div(shape[1], max(chunks, 4 if job.work_is_data else 1)), 16

    def gathers(self, taps: int) -> int:
        """How many gathers read so many taps of regions, for their sum."""
        return 1

    def in_rows(self, x: Array) -> Array:
        """Has `x` written out with its last axis fastest, whatever transposes lie around it."""
        return cast(Array, with_layout_constraint(self.materialize(x), Layout((*range(x.ndim),))))

    def reads_planes(self, reads: int, cells: int) -> bool:
        """Whether to read a map whose channels come first where it lies, and not transpose it."""
        return False

    def divide(self, sums: Array, divisors: Table) -> Array:
        return sums / divisors  # an accelerator's division is approximate anyway


class Plain(Tuning):
    """For an interpreter that knows no barrier."""

    def materialize(self, x: Arrays) -> Arrays:
        return x


class WithoutLayouts(Tuning):
    """For a program that cannot hold a layout constraint. A flat array has only one layout."""

    def in_rows(self, x: Array) -> Array:
        return self.materialize(x.reshape(x.shape[0], -1)).reshape(x.shape)
