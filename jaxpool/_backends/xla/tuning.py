"""The choices of speed in which platforms differ. They change no result, beyond a sum's order."""

import enum
import math
from collections.abc import Sequence

from jax import Array

from jaxpool._backends.xla.fusion import Arrays, plain_barrier
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Pipeline, Stage
from jaxpool._dtypes import accumulator, rounded
from jaxpool._geometry.bins import Geometry
from jaxpool._geometry.windows import MOST_UNROLLED, Window, ceil_div
from jaxpool._jobs import Job
from jaxpool._reductions import Reduction
from jaxpool._types import Shape

_LARGEST_BLOCK = 4096  # a backward stage holds a table with an entry for each cell of a block


class Task(enum.Enum):
    """What a pipeline computes. Those that end in `BACK` are gradients."""

    VALUES = enum.auto()  # maxima or minima alone
    ARGMAX = enum.auto()  # the same, with their offsets
    COLLECT = enum.auto()  # the cells that offsets name
    COLLECT_BACK = enum.auto()
    SUM = enum.auto()
    SUM_BACK = enum.auto()
    MERGE = enum.auto()  # the states of a statistic
    MERGE_BACK = enum.auto()

    @property
    def is_sum(self) -> bool:
        """Whether the task must count each cell once, and needs no offsets."""
        return self in (Task.SUM, Task.SUM_BACK, Task.MERGE, Task.MERGE_BACK)

    @property
    def is_backward(self) -> bool:
        return self in (Task.COLLECT_BACK, Task.SUM_BACK, Task.MERGE_BACK)

    def terms(self, windows: Sequence[Window]) -> float:
        """Returns how many taps or covers one stage over `windows` would unroll."""
        if not self.is_backward:
            return math.prod(window.size for window in windows)
        if math.prod(window.stride for window in windows) > _LARGEST_BLOCK:
            return math.inf
        return math.prod(min(w.size, ceil_div(w.span, w.stride)) for w in windows)


class Tuning:
    """The plainest choices, which each platform's subclass refines. `shape` is the input's."""

    # Whether XLA gives each result of a kernel its own loop. What several results have in common,
    # pads included, is then either stored or computed again for each.
    loops_for_each_result = False

    def materialize(self, x: Arrays) -> Arrays:
        """Makes XLA store `x`, so that it is not computed again for each use."""
        return plain_barrier(x)

    def in_one_pass(self, task: Task, windows: Sequence[Window], shape: Shape) -> bool:
        """Whether one stage pools all the axes, or else each axis has its own."""
        return task.terms(windows) <= 32  # an accelerator has registers to spare

    def most_overlapping_taps(self) -> int:
        """Returns how many taps of overlapping windows one stage may take along an axis."""
        return MOST_UNROLLED

    def tune_geometry(self, task: Task, geometry: Geometry, shape: Shape) -> Geometry:
        """Returns the same windows, in the form whose kind of stage is fastest."""
        return geometry

    def tune_stage(self, task: Task, stage: Sliding, shape: Shape) -> Sliding:
        return stage

    def tune_pipeline(self, task: Task, pipeline: Pipeline, shape: Shape) -> Pipeline:
        """May rewrite a pipeline that pools its axes one after another."""
        return pipeline

    def between_stages(self, pipeline: Pipeline, x: Array) -> Array:
        """Passes sums, maxima or minima from one forward stage to the next."""
        return self.materialize(x)

    def around_merges(self, x: Arrays) -> Arrays:
        """Passes on a statistic's states or results, before its first stage or after its last."""
        return self.materialize(x)

    def boundary_ends(self, ends: Arrays) -> Arrays:
        """Passes on the gradients of the cells that a boundary added to an axis."""
        return ends

    def finished(self, job: Job, y: Arrays) -> Arrays:
        """Passes a kernel's results to the rest of the program."""
        return y

    def taps_to_compare(self, stage: Stage, reduction: Reduction, x: Array) -> list[Array]:
        """Returns the taps of `x` to compare. Here half precision is widened to float32."""
        taps = stage.taps(rounded(x), reduction.identity(x.dtype))
        return [tap.astype(accumulator(x.dtype)) for tap in taps]

    def best_values(self, stage: Stage, reduction: Reduction, x: Array) -> Array:
        """Returns the maxima or minima of one stage."""
        return stage.reduce(x, reduction)

    def selects_winners(self, geometry: Geometry, shape: Shape) -> bool:
        """Whether a search selects each winner, or else takes maxima of values and of offsets."""
        return True

    def shares_a_loop(self, stage: Stage, shape: Shape) -> bool:
        """Whether to force the winners and their offsets into one pass over the input."""
        return False

    def offsets_for_covers(self, stages: Sequence[Stage], shape: Shape, offsets: Array) -> Array:
        """Returns `offsets` in the dtype that a backward pass through `stages` reads fastest."""
        return offsets

    def mirrors_sums(self, geometry: Geometry, shape: Shape) -> bool:
        """Whether a sum's gradient is a sum over mirrored windows. That needs a stride of 1."""
        return False

    def sums_back_by_reduce_window(self, geometry: Geometry) -> bool:
        """Whether a sum's gradient is JAX's own transpose, instead of a pass over covers."""
        return False

    def bisects_for_gradient(self, taps: int) -> bool:
        """Whether a quantile with a gradient avoids a sorting network, to compile sooner."""
        return False

    def gathers_freely(self) -> bool:
        """Whether gathers along the pooled axes are fast, and none of those axes is sharded."""
        return False

    def scatters_in_float64(self, channels: int) -> bool:
        """Whether a scatter of float32 rows of `channels` cells is still fast in float64."""
        return True


class Plain(Tuning):
    """Materializes nothing, for an interpreter such as `jet` that has no rule for a barrier."""

    def materialize(self, x: Arrays) -> Arrays:
        return x
