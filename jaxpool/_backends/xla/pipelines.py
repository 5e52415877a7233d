"""Cuts a task into stages."""

from typing import cast

from jaxpool._backends.xla.chains import in_runs
from jaxpool._backends.xla.gathering import Gathering
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Pipeline, Stage
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.whole import Whole
from jaxpool._geometry.bins import Bins, Geometry, is_global, offset_strides
from jaxpool._geometry.windows import MOST_UNROLLED, Window
from jaxpool._types import Shape


def pipeline_for(task: Task, tuning: Tuning, geometry: Geometry, shape: Shape) -> Pipeline:
    """The stages that do `task` on an input of `shape`, in forward order."""
    ndim = len(shape)
    # A sum has no use for offsets, which might not fit an integer.
    strides = [1] * len(geometry) if task.is_sum else offset_strides(geometry)

    def sliding(windows: list[Window], strides: list[int], last_width: int) -> Sliding:
        stage = Sliding(ndim, tuple(windows), tuple(strides), last_width)
        return tuning.tune_stage(task, stage, shape)

    def is_short(window: Window) -> bool:
        """Whether one stage unrolls a window. Cutting it up pays later if windows share no work."""
        most = MOST_UNROLLED if window.overlaps else 2 * MOST_UNROLLED
        return min(window.size, task.terms([window])) <= most

    def one_axis(window: Window | Bins, stride: int) -> Pipeline:
        if isinstance(window, Window):
            return in_runs(window, stride, task.is_sum, is_short, sliding)
        if window.is_whole_axis:
            return (Whole(ndim, (window,), (stride,)),)
        return (Gathering(ndim, window, stride),)

    geometry = tuning.tune_geometry(task, geometry)
    if is_global(geometry):
        return (Whole(ndim, tuple(w for w in geometry if isinstance(w, Bins)), tuple(strides)),)
    windows = [window for window in geometry if isinstance(window, Window)]
    if len(windows) == len(geometry) and tuning.in_one_pass(task, windows, shape):
        return (sliding(windows, strides, 1),)
    # The winner is the first in row-major order only if the last axis goes first. Otherwise the
    # major axis goes first, since long contiguous rows vectorise best.
    axes = list(zip(geometry, strides, strict=True))
    axes = sorted(axes, key=lambda pair: pair[0].axis) if task.is_sum else axes[::-1]
    return tuning.tune_pipeline(task, tuple(stage for axis in axes for stage in one_axis(*axis)))


def stages_for(task: Task, tuning: Tuning, geometry: Geometry, shape: Shape) -> tuple[Stage, ...]:
    """Only the pipeline of a sum forks."""
    return cast(tuple[Stage, ...], pipeline_for(task, tuning, geometry, shape))
