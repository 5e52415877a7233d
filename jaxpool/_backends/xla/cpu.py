"""The choices that make XLA's CPU compiler vectorise a kernel, and compute each array once."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.fusion import Arrays, loop_barrier
from jaxpool._backends.xla.gathering import Gathering
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Pipeline, Stage
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.workarounds import unfolded
from jaxpool._dtypes import accumulator
from jaxpool._geometry.bins import Bins, Geometry
from jaxpool._geometry.windows import MOST_UNROLLED, Window
from jaxpool._jobs import Job, Linear, Winners
from jaxpool._reductions import Reduction
from jaxpool._types import Shape
from jaxpool._versions import MAXIMUM_DROPS_NAN

_MOST_PADS = 2  # LLVM makes a loop for each outcome of up to this many tests for padding


def _minor_axis(shape: Shape) -> int:
    """Returns the axis whose cells are adjacent in memory."""
    return max((axis for axis, length in enumerate(shape) if length != 1), default=0)


def _fills_vectors(windows: Iterable[Window | Bins], shape: Shape) -> bool:
    """Whether the axes after the pooled ones are long enough for LLVM to vectorise along them."""
    channels = math.prod(shape[max(window.axis for window in windows) + 1 :])
    return not is_symbolic_dim(channels) and channels > 16


def _has_few_pads(windows: Sequence[Window], shape: Shape) -> bool:
    return _fills_vectors(windows, shape) and sum(w.padded_taps for w in windows) <= _MOST_PADS


def _as_taps(window: Window | Bins) -> Window | Bins:
    if isinstance(window, Window) or not window.is_whole_axis or is_symbolic_dim(window.length):
        return window
    return Window(window.axis, window.length, 1, window.length, window.length)


def _prefers_taps(task: Task, windows: Sequence[Window], shape: Shape) -> bool:
    """Whether slicing taps can be 1.3 times as fast as `lax.reduce_window`."""
    if len(windows) != 1:
        return True
    (window,) = windows
    is_plain = window.stride == 1 and window.overlaps and window.axis != _minor_axis(shape)
    is_short = window.size <= 3 and _has_few_pads(windows, shape)
    return not is_plain or is_short or (task.is_sum and window.is_padded)


def _has_many_pads(pipeline: Pipeline) -> bool:
    """Whether so many taps test for padding that LLVM would give up on vectors.

    A pass that only pads avoids that. It pays only before a lone stage whose windows overlap.
    """
    stage, *later = pipeline
    if later or not isinstance(stage, Sliding):
        return False
    (window,) = stage.windows
    return window.is_padded and window.overlaps and window.size > 4


def _masks_loads(stage: Stage, minor: int) -> bool:
    """Whether the stage's covers need masked loads or gathers, which AVX2 lacks for bytes."""
    if not isinstance(stage, Sliding):
        return isinstance(stage, Gathering) and stage.bins.axis == minor
    padded = stage.padded_covers()
    return padded.get(minor, 0) > 0 or sum(padded.values()) > _MOST_PADS


def _padded_early(pipeline: Pipeline) -> Pipeline:
    """Makes each stage store the padding of the next, whose taps then need no branch."""
    if len(pipeline) < 2:
        return pipeline
    stage, following, *rest = pipeline
    if isinstance(stage, Sliding) and isinstance(following, Sliding):
        (window,) = following.windows
        if window.is_padded and all(other.axis != window.axis for other in stage.windows):
            pad, unpadded = window.without_padding()
            windows, offsets = (pad, *stage.windows), (0, *stage.offset_strides)
            stage = dataclasses.replace(
                stage, windows=windows, offset_strides=offsets, by_taps=True
            )
            following = dataclasses.replace(following, windows=(unpadded,))
    return (stage, *_padded_early((following, *rest)))


class CpuTuning(Tuning):
    loops_for_each_result = True

    def materialize(self, x: Arrays) -> Arrays:
        return loop_barrier(x)

    def in_one_pass(self, task: Task, windows: Sequence[Window], shape: Shape) -> bool:
        if task.is_backward:
            most = 9 if task.is_sum and _fills_vectors(windows, shape) else 8
            return task.terms(windows) <= most
        if len(windows) == 1:
            return False  # so that a long window can still be cut into runs
        overlapping = [window for window in windows if window.overlaps]
        if any(window.stride == 1 for window in overlapping):
            return False  # separate passes share their work, and each has few pads to branch on
        if not task.is_sum and any(window.axis == _minor_axis(shape) for window in overlapping):
            return False  # the strided loads would keep the search from vectorising
        if overlapping and _fills_vectors(windows, shape) and not _has_few_pads(windows, shape):
            return False
        return task.terms(windows) <= 16

    def tune_geometry(self, task: Task, geometry: Geometry, shape: Shape) -> Geometry:
        # Taps are far faster than reductions that compute anything, a check for NaN included.
        checks_for_nan = task is Task.VALUES and MAXIMUM_DROPS_NAN
        by_taps = task in (Task.ARGMAX, Task.MERGE)
        by_taps = by_taps or (checks_for_nan and _fills_vectors(geometry, shape))
        return tuple(map(_as_taps, geometry)) if by_taps else geometry

    def tune_stage(self, task: Task, stage: Sliding, shape: Shape) -> Sliding:
        by_taps = _prefers_taps(task, stage.windows, shape)
        # Flattening blocks on the minor axis inside a kernel stops it from vectorising.
        has_blocks = any(w.axis == _minor_axis(shape) and w.stride > 1 for w in stage.windows)
        return dataclasses.replace(stage, by_taps=by_taps, materializes_blocks=has_blocks)

    def tune_pipeline(self, task: Task, pipeline: Pipeline, shape: Shape) -> Pipeline:
        if task.is_backward or task in (Task.COLLECT, Task.MERGE):
            return pipeline
        if task is Task.ARGMAX and _has_many_pads(pipeline):
            pipeline = (Sliding(len(shape), (), (), 1), *pipeline)  # a pass only to pad
        stages = [stage for stage in pipeline if isinstance(stage, Sliding)]
        if task is not Task.ARGMAX and all(_has_few_pads(s.windows, shape) for s in stages):
            return pipeline
        return _padded_early(pipeline)

    def between_stages(self, pipeline: Pipeline, x: Array) -> Array:
        # A gather transposes a materialized array, which costs more than computing its taps again.
        sizes = [s.bins.size for s in pipeline if isinstance(s, Gathering) and not s.tap_axes]
        is_fused = len(sizes) == len(pipeline) and math.prod(sizes) <= 128
        return x if is_fused else self.materialize(x)

    def finished(self, job: Job, y: Arrays) -> Arrays:
        # Stride-1 pools come in chains, where XLA would compute each again for every tap or cover
        # of the next. Values alone cost less to compute again than to store.
        slides = any(isinstance(w, Window) and w.stride == 1 and w.overlaps for w in job.plan)
        is_cheap = isinstance(job, Linear) and not job.transposed
        is_cheap |= isinstance(job, Winners) and not job.searches
        return loop_barrier(y) if slides and not is_cheap else y

    def taps_to_compare(self, stage: Stage, reduction: Reduction, x: Array) -> list[Array]:
        # XLA stores a pad that has several users, and does not vectorise one of half-precision
        # floats. So the taps are cut from the bits of `x`, and each has a cast as its one user.
        bits = np.dtype(f"{'i' if x.dtype.kind == 'u' else 'u'}{x.dtype.itemsize}")
        worst = reduction.identity(x.dtype).view(bits)
        taps = stage.taps(lax.bitcast_convert_type(unfolded(x), bits), worst)
        return [lax.bitcast_convert_type(tap, x.dtype).astype(accumulator(x.dtype)) for tap in taps]

    def best_values(self, stage: Stage, reduction: Reduction, x: Array) -> Array:
        if accumulator(x.dtype) == x.dtype:
            return stage.reduce(x, reduction)
        taps = self.taps_to_compare(stage, reduction, x)
        return reduction.fold(taps, stage.tap_axes).astype(x.dtype)

    def selects_winners(self, geometry: Geometry, shape: Shape) -> bool:
        # A loop along a pooled axis may not vectorise, and would then branch at each select.
        return all(window.axis != _minor_axis(shape) for window in geometry)

    def shares_a_loop(self, stage: Stage, shape: Shape) -> bool:
        # A shared loop does not vectorise around padding on the minor axis.
        windows = stage.windows if isinstance(stage, Sliding) else ()
        is_padded = any(w.is_padded and w.axis == _minor_axis(shape) for w in windows)
        return not (stage.tap_axes or is_padded)

    def offsets_for_covers(self, stages: Sequence[Stage], shape: Shape, offsets: Array) -> Array:
        if offsets.dtype.itemsize < 4 and any(_masks_loads(s, _minor_axis(shape)) for s in stages):
            return loop_barrier(offsets.astype(np.uint32))
        return offsets

    def mirrors_sums(self, geometry: Geometry, shape: Shape) -> bool:
        # On the minor axis, it is faster to pad once than to test each of many covers for padding.
        if not all(isinstance(window, Window) and window.stride == 1 for window in geometry):
            return False
        long = [window for window in geometry if window.size > 1]
        return [w.axis for w in long] == [_minor_axis(shape)] and 4 < long[0].size <= MOST_UNROLLED

    def scatters_in_float64(self, channels: int) -> bool:
        return channels == 1  # XLA stores the widened input, which costs too much for wider rows
