"""Lists the cells of fixed, adaptive and fractional windows, and of segments."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from tests.support.oracle.answers import (
    Answer,
    axis_list,
    chain,
    copy,
    flat_index,
    is_present,
    linked,
    per_axis,
    quietly,
)

# As `weights`, this stands for `x * x`. Derivatives in `x` then pass through the weights too.
SQUARES = "squares"


class Span(NamedTuple):
    """One window along one axis."""

    cells: list  # The real positions: ints, or arrays with an entry for each plane.
    declared: int  # How many taps lie on those cells or on declared padding.


def _pads(padding, length, span, stride):
    if not isinstance(padding, str):
        return per_axis(padding, 2)
    total = max((-(-length // stride) - 1) * stride + span - length, 0)
    return {
        "VALID": (0, 0),
        "SAME": (total // 2, total - total // 2),
        "SAME_LOWER": (total - total // 2, total // 2),
        "CAUSAL": (span - 1, 0),
    }[padding.upper()]


def _slide(length, size, stride, padding, dilation, ceil_mode, boundary):
    """Returns one axis's spans and padding. With a boundary, cell 0 is the first of the padding."""
    span = dilation * (size - 1) + 1
    low, high = _pads(padding, length, span, stride)
    overhang = stride - 1 if ceil_mode else 0
    starts = list(range(-low, length + high + overhang - span + 1, stride))
    if ceil_mode and starts and starts[-1] >= length:
        starts.pop()
    spans = []
    for start in starts:
        first, stop = (-low, length + high) if boundary else (0, length)
        under = range(max(start, first), min(start + span, stop))
        cells = [cell - first for cell in under if (cell - start) % dilation == 0]
        spans.append(Span(cells, min(size, -((start - length - high) // dilation))))
    return spans, (low, high)


def _slides(
    shape, kernel_size, stride=None, padding=0, *, axes, dilation=1, ceil_mode=False, boundary=None
):
    lengths = [shape[axis] for axis in axis_list(axes, len(shape))]
    sizes = [k or n for k, n in zip(per_axis(kernel_size, len(lengths)), lengths, strict=True)]
    arguments = (sizes, stride or sizes, padding, dilation, ceil_mode, boundary)
    by_axis = [per_axis(argument, len(lengths)) for argument in arguments]
    return zip(*(_slide(*entries) for entries in zip(lengths, *by_axis, strict=True)), strict=True)


def fixed_spans(shape, *window, **options):
    return next(_slides(shape, *window, **options))


def with_fixed_windows(pool):
    """Gives `pool(x, axes, spans, where)` the arguments of a fixed window, and pads `x` for it."""

    @functools.wraps(pool)
    def function(x, *window, axes, where=None, boundary=None, index_axes=None, **options):
        names = {"kernel_size", "stride", "padding", "dilation", "ceil_mode"} & {*options}
        geometry = {name: options.pop(name) for name in names}
        spans, pads = _slides(x.shape, *window, axes=axes, boundary=boundary, **geometry)
        source, axes = np.arange(x.size).reshape(x.shape), axis_list(axes, x.ndim)
        for axis, ends, mode in zip(axes, pads, per_axis(boundary, len(axes)), strict=True):
            if mode:  # a constant of 0 stands for cell -1
                cells = np.pad(np.arange(1, x.shape[axis] + 1), ends, mode) - 1
                is_constant = np.expand_dims(cells < 0, [a for a in range(x.ndim) if a != axis])
                source = np.where(is_constant, -1, source.take(cells, axis))
        padded = copy(x, source, 0)
        where = copy(is_present(x, where), source, True).values
        if isinstance(weights := options.get("weights"), np.ndarray):
            options["weights"] = copy(np.broadcast_to(weights, x.shape), source, 0).values
        answer = pool(padded.values, axes, spans, where, **options)
        if answer.indices is not None:
            winners = copy(source, answer.indices, -1).values
            answer = answer._replace(indices=flat_index(winners, x.shape, index_axes or axes))
        return chain(padded, answer) if answer.vjp else answer

    return function


def adaptive_spans(shape, output_size, axes):
    axes = axis_list(axes, len(shape))
    spans = []
    for axis, count in zip(axes, per_axis(output_size, len(axes)), strict=True):
        length, count = shape[axis], count or shape[axis]
        bins = [range(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        spans.append([Span(list(cells), len(cells)) for cells in bins])
    return spans


def fractional_spans(shape, kernel_size, output_size, axes, samples):
    axes = axis_list(axes, len(shape))
    real = np.float64 if samples.dtype == np.float64 else np.float32
    carried = [length for axis, length in enumerate(shape) if axis not in axes]
    samples = np.clip(np.nan_to_num(samples.astype(real), nan=0), 0, 1)
    samples = np.broadcast_to(samples, (*carried, len(axes))).reshape(-1, len(axes))
    sizes, counts = per_axis(kernel_size, len(axes)), per_axis(output_size, len(axes))
    spans = []
    for axis, size, count, u in zip(axes, sizes, counts, samples.T, strict=True):
        last = shape[axis] - size
        step = real(last) / real(max(count - 1, 1))
        starts = [np.trunc((real(i) + u) * step) - np.trunc(u * step) for i in range(count - 1)]
        starts = [*(np.clip(start, 0, last).astype(int) for start in starts), last]
        spans.append([Span([start + tap for tap in range(size)], size) for start in starts])
    return spans


def pooled_shape(shape, axes, spans):
    lengths = dict(zip(axis_list(axes, len(shape)), map(len, spans), strict=True))
    return tuple(lengths.get(axis, length) for axis, length in enumerate(shape))


def by_plane(shape, axes):
    """Returns the flat position of every cell, as `(plane, *axes)`."""
    moved = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), axes, range(-len(axes), 0))
    carried = moved.ndim - len(axes)
    return moved.reshape(math.prod(moved.shape[:carried]), *moved.shape[carried:])


def each_window(shape, axes, spans):
    """Yields each window's flat output positions, `(cell, plane)` inputs and declared taps."""
    axes = axis_list(axes, len(shape))
    inputs, outputs = by_plane(shape, axes), by_plane(pooled_shape(shape, axes, spans), axes)
    plane = np.arange(len(inputs))
    for position in np.ndindex(*outputs.shape[1:]):
        window = [along[i] for along, i in zip(spans, position, strict=True)]
        cells = [inputs[plane, *cell] for cell in itertools.product(*(s.cells for s in window))]
        cells = np.array(cells, int).reshape(len(cells), len(plane))
        yield outputs[:, *position], cells, math.prod(s.declared for s in window)


@quietly
def reduce_windows(x, axes, spans, where, rule, empty=0, *, weights=None, **shared):
    """Applies `rule(cells, present, declared)`, which gives a window's value and its slopes.

    It may also say whether the window is empty. If there are `weights`, it is passed those too,
    and then also gives its slopes in them.
    """
    flat, present = x.ravel().astype(float), is_present(x, where)
    values, links = np.zeros(pooled_shape(x.shape, axes, spans)), []
    empty = empty if shared.get("empty_value") is None else shared["empty_value"]
    are_squares = isinstance(weights, str)
    if weights is not None:
        weights = (
            flat**2 if are_squares else np.broadcast_to(weights, x.shape).astype(float).ravel()
        )
    for output, cells, declared in each_window(x.shape, axes, spans):
        own, is_cell = np.where(present[cells], flat[cells], 0), present[cells]
        own_weights = [] if weights is None else [np.where(is_cell, weights[cells], 0)]
        value, slopes, *more = rule(own, is_cell, declared, *own_weights)
        is_empty = (is_cell.sum(0) < shared.get("min_count", 1)) | (more[0] if more else False)
        slopes = slopes + more[1] * 2 * own if are_squares else slopes
        values.flat[output] = np.where(is_empty, empty, value)
        links.append((output, cells, np.where(is_cell & ~is_empty, slopes, 0)))
    return linked(values, x.shape, links)


def too_few(x, axes, spans, where, min_count=1):
    """Returns whether each window has fewer than `min_count` cells."""
    return (
        reduce_windows(x, axes, spans, where, lambda *_: (0, 0), 1, min_count=min_count).values > 0
    )


def extract_windows(x, kernel_size, stride=None, padding=0, *, axes, fill_value=0, **options):
    spans, pads = _slides(x.shape, kernel_size, stride, padding, axes=axes, **options)
    axes, source = axis_list(axes, x.ndim), np.arange(x.size).reshape(x.shape)
    sizes = [k or x.shape[a] for k, a in zip(per_axis(kernel_size, len(axes)), axes, strict=True)]
    given = stride or sizes, options.get("dilation", 1), options.get("boundary")
    entries = zip(axes, spans, pads, sizes, *(per_axis(g, len(axes)) for g in given), strict=True)
    for axis, windows, (low, high), size, step, gap, mode in entries:
        cells = np.arange(x.shape[axis])
        if mode:  # -2 stands for a constant
            cells, low = np.pad(cells + 2, (low, high), mode) - 2, 0
        places = np.arange(len(windows))[:, None] * step + np.arange(size) * gap - low
        is_inside = (places >= 0) & (places < len(cells))
        cells = np.where(is_inside, cells[places.clip(0, len(cells) - 1)], -1)
        taken = source.take(cells.clip(0), axis)
        cells = cells.reshape(*cells.shape, *[1] * (source.ndim - axis - 1))
        source = np.moveaxis(np.where((cells < 0) & (taken != -1), cells, taken), axis + 1, -1)
    answer = copy(x, source, fill_value)
    answer.values[source == -2] = 0
    return answer


def output_shape(shape, *window, axes, **options):
    return pooled_shape(shape, axes, fixed_spans(shape, *window, axes=axes, **options))


def globally(pool, x, *, axes, keepdims=False, **options):
    answer = pool(x, 1, axes=axes, **options)
    axes = () if keepdims else tuple(axis_list(axes, x.ndim))
    indices = None if answer.indices is None else answer.indices.squeeze(axes)
    return Answer(
        answer.values.squeeze(axes), answer.vjp, lambda v: answer.jvp(v).squeeze(axes), indices
    )


def by_segments(pool, x, segment_ids, num_segments, *, axis, where=None, size=1, **options):
    """Pools each segment as the whole axis, of this `size`, with the other cells masked."""
    axis %= x.ndim
    ids = segment_ids.reshape(segment_ids.shape + (1,) * (x.ndim - axis - 1))
    masks = ((ids == each) & (True if where is None else where) for each in range(num_segments))
    answers = [pool(x, size, axes=axis, where=mask, **options) for mask in masks]

    def vjp(cotangent):
        parts = np.split(np.asarray(cotangent), num_segments, axis)
        return sum(answer.vjp(part) for answer, part in zip(answers, parts, strict=True))

    def joined(parts):
        return None if parts[0] is None else np.concatenate(parts, axis)

    return Answer(
        joined([answer.values for answer in answers]),
        quietly(vjp),
        lambda tangent: joined([answer.jvp(tangent) for answer in answers]),
        joined([answer.indices for answer in answers]),
    )
