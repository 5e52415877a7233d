"""Gives a TPU stock JAX's `reduce_window` and select-and-scatter, which move the fewest bytes."""

from collections.abc import Sequence
from typing import cast

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla import winners
from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.reduce_window import WindowArguments
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._dtypes import rounded, to_comparable
from jaxpool._geometry.bins import Geometry, resolve
from jaxpool._geometry.limits import offset_dtype
from jaxpool._geometry.windows import Plan, Window, unpooled_shape
from jaxpool._jobs import Collect, Winners
from jaxpool._reductions import Reduction
from jaxpool._types import Shape
from jaxpool._versions import SELECT_AND_SCATTER_SHIFTS_A_SHARD

_MOST_TAPS = 256  # past this, a TPU too does better to share work between windows


def _fits_reduce_window(geometry: Geometry) -> bool:
    windows = [w for w in geometry if isinstance(w, Window) and not w.is_symbolic]
    return len(windows) == len(geometry) and Task.VALUES.terms(windows) <= _MOST_TAPS


def _transposes_safely(window: Window) -> bool:
    """Whether JAX's transpose of a `reduce_window` sum can be sharded.

    A bug in XLA: the transpose pads between the cells and at the edges at once, which goes wrong
    if a shard's halos reach nearly every other shard. They cannot if windows are disjoint, or
    short beside the axis. Empty windows at the ends need a negative pad, which crashes XLA.
    """
    held = window.reach - max(0, window.low) - max(0, window.overhang)
    is_short = window.stride == 1 or not window.overlaps or 4 * window.span <= held
    return is_short and not window.has_empty_ends


class TpuTuning(Tuning):
    def in_one_pass(self, task: Task, windows: Sequence[Window], shape: Shape) -> bool:
        is_one_call = task in (Task.VALUES, Task.SUM) and _fits_reduce_window(tuple(windows))
        return is_one_call or super().in_one_pass(task, windows, shape)

    def sums_back_by_reduce_window(self, geometry: Geometry) -> bool:
        windows = cast(tuple[Window, ...], geometry)
        return _fits_reduce_window(geometry) and all(map(_transposes_safely, windows))


def fits_select_and_scatter(plan: Plan) -> bool:
    """Whether the gradient can use select-and-scatter, which needs a fifth of the memory traffic.

    It has no dilation, and breaks ties in the order of the array's axes. Empty windows at the ends
    would need a negative pad, which crashes XLA's partitioner.
    """
    if not all(isinstance(w, Window) for w in plan) or not _fits_reduce_window(resolve(plan)):
        return False
    windows = cast(tuple[Window, ...], resolve(plan))
    is_plain = all(window.dilation == 1 and not window.has_empty_ends for window in windows)
    return is_plain and sorted(windows) == list(windows)


def find(tuning: Tuning, job: Winners, x: Array, mask: Array | None = None) -> list[Array]:
    """Finds the winners, with zeros for their offsets, which the `collect` below never reads."""
    if job.index_axes or not job.with_offsets:
        return winners.find(tuning, job, x, mask)
    (values,) = winners.find(tuning, Winners(job.name, job.plan, (), job.reduction), x, mask)
    return [values, lax.full_like(values, 0, offset_dtype(job.plan))]


def collect(
    tuning: Tuning, job: Collect, x: Array, offsets: Array, inputs: Array, mask: Array | None = None
) -> Array:
    inputs = jnp.broadcast_to(inputs, unpooled_shape(x.shape, job.plan))
    # A select-and-gather breaks ties in no set order, and JAX may be unable to lower 64 bits.
    if not job.transposed or x.dtype.itemsize > 4:
        search = Winners(job.name, job.plan, (), job.reduction, with_offsets=True)
        return winners.collect(tuning, job, x, winners.find(tuning, search, inputs, mask)[1])
    inputs = rounded(winners.comparable_cells(inputs, mask, job))
    windows = cast(tuple[Window, ...], resolve(job.plan))
    gradient = _select_and_scatter(inputs, to_comparable(x), windows, job.reduction).astype(x.dtype)
    return gradient if mask is None else jnp.where(mask, gradient, lax.full_like(gradient, 0))


def _safe_to_shard(window: Window) -> Window:
    """Returns `window`, with spare windows in front if a select-and-scatter needs them."""
    # A bug in XLA: it shifts the first shard's result if the first window holds two strides.
    spare = (window.size - window.low) // window.stride - 1
    if spare <= 0 or not SELECT_AND_SCATTER_SHIFTS_A_SHARD:
        return window
    return window._replace(outputs=window.outputs + spare, low=window.low + spare * window.stride)


def _select_and_scatter(
    x: Array, cotangent: Array, windows: Sequence[Window], reduction: Reduction
) -> Array:
    windows = [_safe_to_shard(window) for window in windows]
    with_spares = [Cut(w.axis, cotangent.shape[w.axis] - w.outputs, w.outputs) for w in windows]
    cuts, sizes, strides, padding, _ = WindowArguments.of(windows, x.ndim)
    # `jax.vjp` would bind the same, but leave a second `reduce_window` in the program.
    gradient = lax.select_and_scatter_add_p.bind(
        take(cotangent, with_spares, 0),
        take(x, cuts, 0),
        select_prim=lax.ge_p if reduction is Reduction.MAX else lax.le_p,
        window_dimensions=tuple(sizes),
        window_strides=tuple(strides),
        padding=tuple(padding),
    )
    return take(gradient, [Cut(cut.axis, -cut.start, x.shape[cut.axis]) for cut in cuts], 0)
