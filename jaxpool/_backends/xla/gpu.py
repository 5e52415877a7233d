"""The choices that cut the instructions in a GPU's kernels, and the bytes that they move.

They rest on the machine code for an H100, as `docs/accelerators.md` describes, and not on timings.
"""

import dataclasses
import math
from collections.abc import Sequence

from jax import Array
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.fusion import Arrays
from jaxpool._backends.xla.gpu_stages import GatheredCovers, PaddedCovers
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Stage
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._dtypes import rounded
from jaxpool._geometry.windows import Window
from jaxpool._reductions import Reduction
from jaxpool._types import Shape

# A time is given as the bytes that memory could move meanwhile. One takes 11 instructions' time.
_BYTES_PER_TERM = 7 / 11  # a tap or a cover of a maximum takes seven instructions
_BYTES_PER_LAUNCH = 9e6  # three microseconds
_VECTOR = 4  # the number of adjacent cells that a thread computes


def _is_aligned(stage: Sliding) -> bool:
    """Whether each axis is exactly `outputs * stride` long, so that one cover needs no padding."""
    return all(window.length == window.outputs * window.stride for window in stage.windows)


@dataclasses.dataclass(frozen=True)
class GpuTuning(Tuning):
    itemsize: int  # of the job's input
    may_be_sharded: bool  # along a pooled axis

    def _time(self, task: Task, stages: Sequence[Sequence[Window]], shape: Shape) -> float:
        """Estimates how long `stages` take to find winners, or to send their gradient back.

        Each takes a launch, and then the time of its instructions or of its bytes if that is more.
        """
        time, cells, cell_bytes = 0.0, math.prod(shape), self.itemsize
        for windows in stages:
            outputs = cells * math.prod(window.outputs / window.length for window in windows)
            # A gradient passes between stages in float32, and each output has a byte of offset.
            is_widened = task.is_backward and windows is not stages[-1]
            output_bytes = (max(4, self.itemsize) if is_widened else self.itemsize) + 1
            terms = task.terms(windows) * (cells if task.is_backward else outputs)
            moved = cells * cell_bytes + outputs * output_bytes
            time += _BYTES_PER_LAUNCH + max(terms * _BYTES_PER_TERM, moved)
            cells, cell_bytes = round(outputs), output_bytes
        return time

    def in_one_pass(self, task: Task, windows: Sequence[Window], shape: Shape) -> bool:
        if not super().in_one_pass(task, windows, shape):
            return False
        if task not in (Task.ARGMAX, Task.COLLECT_BACK) or any(map(is_symbolic_dim, shape)):
            return True
        apart = [[window] for window in reversed(windows)]
        return self._time(task, [windows], shape) <= self._time(task, apart, shape)

    def most_overlapping_taps(self) -> int:
        # Twice the taps cost less than another stage, but would make shards exchange more halos.
        return super().most_overlapping_taps() * (1 if self.may_be_sharded else 2)

    def _should_gather(self, stage: Sliding, shape: Shape) -> bool:
        """Whether padded covers would be slow, or keep a thread from loading a vector at once."""
        if self.may_be_sharded or not GatheredCovers.fits(stage):
            return False
        channels = math.prod(shape[max(window.axis for window in stage.windows) + 1 :])
        loses_vectors = channels % _VECTOR == 0 and any(stage.padded_covers().values())
        return loses_vectors or not _is_aligned(stage)

    def _should_pad_first(self, task: Task, stage: Sliding) -> bool:
        """Whether to pad each operand of a contribution, instead of leaving the stage as it is.

        At stride 1, a plain stage pads only the contribution. If that has several operands, it
        needs fewer halos, and is as fast unless the cotangent must be widened.
        """
        saves_pads = task is not Task.SUM_BACK and all(w.stride == 1 for w in stage.windows)
        stays_plain = saves_pads and (self.may_be_sharded or self.itemsize >= 4)
        return _is_aligned(stage) and not stays_plain

    def tune_stage(self, task: Task, stage: Sliding, shape: Shape) -> Sliding:
        if task.is_backward and self._should_gather(stage, shape):
            return GatheredCovers(**vars(stage))
        if task.is_backward and self._should_pad_first(task, stage):
            return PaddedCovers(**vars(stage))
        return stage

    def around_merges(self, x: Arrays) -> Arrays:
        return x  # with no barrier, XLA decides whether to store `x`

    def boundary_ends(self, ends: Arrays) -> Arrays:
        return self.materialize(ends)  # or else the kernel for all the other cells computes them

    def bisects_for_gradient(self, taps: int) -> bool:
        return taps > 25

    def gathers_freely(self) -> bool:
        return not self.may_be_sharded

    def taps_to_compare(self, stage: Stage, reduction: Reduction, x: Array) -> list[Array]:
        # A GPU compares half-precision floats without widening them.
        return stage.taps(rounded(x), reduction.identity(x.dtype))
