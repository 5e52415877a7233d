"""Divides a task into stages."""

import math
from collections.abc import Callable
from typing import TypeAlias, cast

from jaxpool._backends.xla.gathering import Gathering
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Fork, Pipeline, Stage
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.whole import Whole
from jaxpool._geometry.bins import Bins, Geometry, is_global, offset_strides
from jaxpool._geometry.windows import MOST_UNROLLED, Window
from jaxpool._types import Shape

_MakeSliding: TypeAlias = Callable[[list[Window], list[int], int], Sliding]


def _block_count(size: int) -> int:
    """Returns how many runs to cut a long window into: near its square root, evenly if possible."""
    most = min(MOST_UNROLLED, math.isqrt(size - 1) + 1)
    return max(range(2, most + 1), key=lambda blocks: (size % blocks == 0, blocks))


def _in_runs(
    task: Task, tuning: Tuning, window: Window, offset_stride: int, sliding: _MakeSliding
) -> Pipeline:
    """Pools a long window as a short window of shorter runs, so its cost is logarithmic in size."""
    # Disjoint runs share no work, so they are worth a stage only in a longer window.
    most = tuning.most_overlapping_taps() if window.overlaps else 2 * MOST_UNROLLED
    if min(window.size, task.terms([window])) <= most:
        return (sliding([window], [offset_stride], offset_stride),)
    blocks = _block_count(window.size)
    gap, rest = divmod(window.size, blocks)
    # Runs may overlap to reach the end, except in a sum, which must count each cell once.
    run = gap if task.is_sum else gap + rest
    inner, outer = window.split(blocks, run)
    last = sliding([outer], [gap * offset_stride], run * offset_stride)
    runs = (*_in_runs(task, tuning, inner, offset_stride, sliding), last)
    if not (task.is_sum and rest):
        return runs
    tail = window._replace(size=rest, low=window.low - blocks * gap * window.dilation)
    return (Fork((runs, _in_runs(task, tuning, tail, offset_stride, sliding))),)


def pipeline_for(task: Task, tuning: Tuning, geometry: Geometry, shape: Shape) -> Pipeline:
    """Returns the stages that do `task` on an input of `shape`, in forward order."""
    ndim = len(shape)
    # A sum has no use for offsets, which might not fit an integer.
    strides = [1] * len(geometry) if task.is_sum else offset_strides(geometry)

    def sliding(windows: list[Window], strides: list[int], last_width: int) -> Sliding:
        stage = Sliding(ndim, tuple(windows), tuple(strides), last_width)
        return tuning.tune_stage(task, stage, shape)

    def one_axis(window: Window | Bins, stride: int) -> Pipeline:
        if isinstance(window, Window):
            return _in_runs(task, tuning, window, stride, sliding)
        if window.is_whole_axis:
            return (Whole(ndim, (window,), (stride,)),)
        return (Gathering(ndim, window, stride),)

    geometry = tuning.tune_geometry(task, geometry, shape)
    if is_global(geometry):
        return (Whole(ndim, tuple(w for w in geometry if isinstance(w, Bins)), tuple(strides)),)
    windows = [window for window in geometry if isinstance(window, Window)]
    if len(windows) == len(geometry) and tuning.in_one_pass(task, windows, shape):
        return (sliding(windows, strides, 1),)
    # The winner is the first in row-major order only if the last axis goes first. Otherwise the
    # major axis goes first, since long contiguous rows vectorise best.
    axes = list(zip(geometry, strides, strict=True))
    axes = sorted(axes, key=lambda pair: pair[0].axis) if task.is_sum else axes[::-1]
    pipeline = tuple(stage for axis in axes for stage in one_axis(*axis))
    return tuning.tune_pipeline(task, pipeline, shape)


def stages_for(task: Task, tuning: Tuning, geometry: Geometry, shape: Shape) -> tuple[Stage, ...]:
    """Returns the pipeline of a task that is not a sum, and so has no fork."""
    return cast(tuple[Stage, ...], pipeline_for(task, tuning, geometry, shape))
