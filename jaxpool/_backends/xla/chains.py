"""Ways to turn one stage into a chain of stages with the same result."""

import dataclasses
import math
from collections.abc import Callable

from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Fork, Pipeline
from jaxpool._geometry.windows import MOST_UNROLLED, Window


def _block_count(size: int) -> int:
    """Into how many runs to cut a long window: as many as pays, and evenly if possible."""
    most = min(MOST_UNROLLED, math.isqrt(size - 1) + 1)
    return max(range(2, most + 1), key=lambda blocks: (size % blocks == 0, blocks))


def in_runs(
    window: Window,
    offset_stride: int,
    is_sum: bool,
    is_short: Callable[[Window], bool],
    sliding: Callable[[list[Window], list[int], int], Sliding],
) -> Pipeline:
    """A long window is a short window of short runs, so it costs the logarithm of its size."""
    if is_short(window):
        return (sliding([window], [offset_stride], offset_stride),)
    blocks = _block_count(window.size)
    gap, rest = divmod(window.size, blocks)
    # Runs may overlap to reach the end, except in a sum, which must count each cell once.
    run = gap if is_sum else gap + rest
    inner, outer = window.split(blocks, run)
    last = sliding([outer], [gap * offset_stride], run * offset_stride)
    runs = (*in_runs(inner, offset_stride, is_sum, is_short, sliding), last)
    if not (is_sum and rest):
        return runs
    tail = window._replace(size=rest, low=window.low - blocks * gap * window.dilation)
    return (Fork((runs, in_runs(tail, offset_stride, is_sum, is_short, sliding))),)


def padded_early(pipeline: Pipeline) -> Pipeline:
    """Has each stage write out the padding of the next, whose taps then need no branch."""
    if len(pipeline) < 2:
        return pipeline
    stage, following, *rest = pipeline
    if isinstance(stage, Sliding) and isinstance(following, Sliding):
        (window,) = following.windows
        if window.is_padded and all(other.axis != window.axis for other in stage.windows):
            pad, unpadded = window.without_padding()
            windows, offsets = (pad, *stage.windows), (0, *stage.offset_strides)
            stage = dataclasses.replace(
                stage, windows=windows, offset_strides=offsets, windowed=False
            )
            following = dataclasses.replace(following, windows=(unpadded,))
    return (stage, *padded_early((following, *rest)))
