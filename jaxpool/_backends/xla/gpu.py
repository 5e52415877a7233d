"""The choices that keep a GPU's kernels short, so that they wait only for memory.

They rest on the machine code for an H100, as `docs/accelerators.md` describes, and not on timings.
"""

import dataclasses
import math
from collections.abc import Sequence

from jax import Array
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.fusion import Arrays
from jaxpool._backends.xla.short_covers import Clamped, Padded
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Stage
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._dtypes import rounded
from jaxpool._geometry.windows import Window
from jaxpool._reductions import Reduction
from jaxpool._types import Shape

# Times are counted in the bytes that memory could move meanwhile.
_TERM_TIME = 0.65  # the seven instructions that one tap or cover of a maximum takes
_LAUNCH_TIME = 9e6  # three microseconds
_VECTOR = 4  # the number of adjacent cells that a thread computes


@dataclasses.dataclass(frozen=True)
class GpuTuning(Tuning):
    itemsize: int  # of the job's input
    may_split_windows: bool  # whether a pooled axis may be sharded

    def _time(self, task: Task, stages: Sequence[Sequence[Window]], shape: Shape) -> float:
        """Estimates how long `stages` take to find winners, or to send their gradient back.

        Each stage takes a launch, and then as long as its instructions or its bytes, whichever is
        longer. A `width` is the number of bytes that a cell has before a stage or after it.
        """
        time, cells, width = 0.0, math.prod(shape), self.itemsize
        for windows in stages:
            outputs = cells * math.prod(window.outputs / window.length for window in windows)
            is_wide = task.is_backward and windows is not stages[-1]
            next_width = (max(4, self.itemsize) if is_wide else self.itemsize) + 1  # with offsets
            terms = task.terms(windows) * (cells if task.is_backward else outputs)
            time += _LAUNCH_TIME + max(terms * _TERM_TIME, cells * width + outputs * next_width)
            cells, width = round(outputs), next_width
        return time

    def in_one_pass(self, task: Task, windows: Sequence[Window], shape: Shape) -> bool:
        if not super().in_one_pass(task, windows, shape):
            return False
        if task not in (Task.ARGMAX, Task.COLLECT_BACK) or any(map(is_symbolic_dim, shape)):
            return True
        apart = [[window] for window in reversed(windows)]
        return self._time(task, [windows], shape) <= self._time(task, apart, shape)

    def most_overlapping_taps(self) -> int:
        # A further stage costs more than these taps, but lets shards exchange fewer halos.
        return super().most_overlapping_taps() * (1 if self.may_split_windows else 2)

    def tune_stage(self, task: Task, stage: Sliding, shape: Shape) -> Sliding:
        if not task.is_backward:
            return stage
        # Padding is cheap only if each block of `stride` cells has a window of its own. Even then,
        # it keeps a thread from loading its channels as one vector.
        windows = stage.windows
        is_aligned = all(window.length == window.outputs * window.stride for window in windows)
        channels = math.prod(shape[max(window.axis for window in windows) + 1 :])
        fills_vectors = not is_symbolic_dim(channels) and channels % _VECTOR == 0
        prefers_gathers = not is_aligned or (fills_vectors and any(stage.padded_covers().values()))
        if prefers_gathers and self.gathers_freely() and Clamped.fits(stage):
            return Clamped(**vars(stage))
        # At stride 1, a plain stage pads one contribution in place of several operands. That needs
        # fewer halos, and is as fast unless the cotangent must be widened.
        saves_pads = task is not Task.SUM_BACK and all(window.stride == 1 for window in windows)
        stays_plain = saves_pads and (self.may_split_windows or self.itemsize >= 4)
        return Padded(**vars(stage)) if is_aligned and not stays_plain else stage

    def around_merges(self, x: Arrays) -> Arrays:
        return x  # XLA weighs the cost of storing it against that of computing it again

    def boundary_ends(self, ends: Arrays) -> Arrays:
        return self.materialize(ends)  # or else every thread would carry the code for them

    def gathers_freely(self) -> bool:
        return not self.may_split_windows

    def taps_to_compare(self, stage: Stage, reduction: Reduction, x: Array) -> list[Array]:
        # A GPU compares half-precision floats as they are.
        return stage.taps(rounded(x), reduction.identity(x.dtype))
