"""What every operator should return, as NumPy loops that share no code with the package.

The functions have the names and arguments of jaxpool's, and return an `Answer`. They loop over the
windows, and over the cells of a window; only the axes that are carried along are vectorised.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

_quietly = np.errstate(all="ignore")


class Answer(NamedTuple):
    values: np.ndarray
    vjp: Callable[[np.ndarray], np.ndarray]
    jvp: Callable[[np.ndarray], np.ndarray]
    indices: np.ndarray | None = None


class Span(NamedTuple):
    """One window along one axis."""

    cells: list  # The real positions: ints, or arrays with an entry for each plane.
    declared: int  # How many taps lie on those cells or on declared padding.


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def limits(dtype):
    """The lowest and the highest value of a dtype, infinities included."""
    if np.dtype(dtype) == bool:
        return False, True
    if not is_float(dtype):
        return ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    if np.isinf(np.array(np.inf).astype(dtype).astype(float)):
        return -np.inf, np.inf
    return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)


def _axes(axes, ndim):
    return [int(axis) % ndim for axis in np.atleast_1d(axes)]


def _each(value, count):
    entries = list(value) if isinstance(value, list | tuple) else [value]
    return entries * count if len(entries) == 1 else entries


def _pads(padding, length, span, stride):
    if not isinstance(padding, str):
        return _each(padding, 2)
    total = max((-(-length // stride) - 1) * stride + span - length, 0)
    return {
        "VALID": (0, 0),
        "SAME": (total // 2, total - total // 2),
        "SAME_LOWER": (total - total // 2, total // 2),
        "CAUSAL": (span - 1, 0),
    }[padding.upper()]


def _slide(length, size, stride, padding, dilation, ceil_mode, boundary):
    """With a boundary, cells are numbered from the start of the padding."""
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
    lengths = [shape[axis] for axis in _axes(axes, len(shape))]
    sizes = [k or n for k, n in zip(_each(kernel_size, len(lengths)), lengths, strict=True)]
    arguments = (sizes, stride or sizes, padding, dilation, ceil_mode, boundary)
    per_axis = [_each(argument, len(lengths)) for argument in arguments]
    return zip(*(_slide(*entries) for entries in zip(lengths, *per_axis, strict=True)), strict=True)


def _fixed(shape, *window, **options):
    return next(_slides(shape, *window, **options))


def _with_fixed_windows(pool):
    """`pool(x, axes, spans, where)` gets the array with its boundary written out."""

    @functools.wraps(pool)
    def function(x, *window, axes, where=None, boundary=None, index_axes=None, **options):
        names = {"kernel_size", "stride", "padding", "dilation", "ceil_mode"} & {*options}
        geometry = {name: options.pop(name) for name in names}
        spans, pads = _slides(x.shape, *window, axes=axes, boundary=boundary, **geometry)
        source, axes = np.arange(x.size).reshape(x.shape), _axes(axes, x.ndim)
        for axis, ends, mode in zip(axes, pads, _each(boundary, len(axes)), strict=True):
            if mode:  # a constant of 0 stands for cell -1
                cells = np.pad(np.arange(1, x.shape[axis] + 1), ends, mode) - 1
                is_constant = np.expand_dims(cells < 0, [a for a in range(x.ndim) if a != axis])
                source = np.where(is_constant, -1, source.take(cells, axis))
        padded = copy(x, source, 0)
        where = copy(_present(x, where), source, True).values
        answer = pool(padded.values, axes, spans, where, **options)
        if answer.indices is not None:
            winners = copy(source, answer.indices, -1).values
            answer = answer._replace(indices=_index(winners, x.shape, index_axes or axes))
        return chain(padded, answer) if answer.vjp else answer

    return function


def _adaptive(shape, output_size, axes):
    axes = _axes(axes, len(shape))
    spans = []
    for axis, count in zip(axes, _each(output_size, len(axes)), strict=True):
        length, count = shape[axis], count or shape[axis]
        bins = [range(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        spans.append([Span(list(cells), len(cells)) for cells in bins])
    return spans


def _fractional(shape, kernel_size, output_size, axes, samples):
    axes = _axes(axes, len(shape))
    real = np.float64 if samples.dtype == np.float64 else np.float32
    carried = [length for axis, length in enumerate(shape) if axis not in axes]
    samples = np.clip(np.nan_to_num(samples.astype(real), nan=0), 0, 1)
    samples = np.broadcast_to(samples, (*carried, len(axes))).reshape(-1, len(axes))
    sizes, counts = _each(kernel_size, len(axes)), _each(output_size, len(axes))
    spans = []
    for axis, size, count, u in zip(axes, sizes, counts, samples.T, strict=True):
        last = shape[axis] - size
        step = real(last) / real(max(count - 1, 1))
        starts = [np.trunc((real(i) + u) * step) - np.trunc(u * step) for i in range(count - 1)]
        starts = [*(np.clip(start, 0, last).astype(int) for start in starts), last]
        spans.append([Span([start + tap for tap in range(size)], size) for start in starts])
    return spans


def _pooled_shape(shape, axes, spans):
    lengths = dict(zip(_axes(axes, len(shape)), map(len, spans), strict=True))
    return tuple(lengths.get(axis, length) for axis, length in enumerate(shape))


def _planes(shape, axes):
    """The flat position of every cell, as `(plane, *axes)`."""
    moved = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), axes, range(-len(axes), 0))
    carried = moved.ndim - len(axes)
    return moved.reshape(math.prod(moved.shape[:carried]), *moved.shape[carried:])


def _windows(shape, axes, spans):
    """For each window: its flat output positions, its `(cell, plane)` inputs, its declared taps."""
    axes = _axes(axes, len(shape))
    inputs, outputs = _planes(shape, axes), _planes(_pooled_shape(shape, axes, spans), axes)
    plane = np.arange(len(inputs))
    for position in np.ndindex(*outputs.shape[1:]):
        window = [along[i] for along, i in zip(spans, position, strict=True)]
        cells = [inputs[plane, *cell] for cell in itertools.product(*(s.cells for s in window))]
        cells = np.array(cells, int).reshape(len(cells), len(plane))
        yield outputs[:, *position], cells, math.prod(s.declared for s in window)


def linked(values, input_shape, links, indices=None):
    """`links` holds the Jacobian, as triples of flat outputs, flat inputs and weights."""
    triples = [[part.ravel() for part in np.broadcast_arrays(*link)] for link in links]
    outputs, inputs, weights = map(np.concatenate, zip(*triples, strict=True))
    outputs, inputs, weights = (part[weights != 0] for part in (outputs, inputs, weights))

    @_quietly
    def carry(array, sources, targets, shape):
        total = np.zeros(math.prod(shape))
        np.add.at(total, targets, weights * np.asarray(array, float).ravel()[sources])
        return total.reshape(shape)

    return Answer(
        values,
        lambda cotangent: carry(cotangent, outputs, inputs, input_shape),
        lambda tangent: carry(tangent, inputs, outputs, values.shape),
        indices,
    )


def copy(x, source, fill, indices=None):
    """Each output is the input at its flat `source`, or `fill` where that is -1."""
    values = np.full(source.shape, fill, x.dtype)
    values[source >= 0] = x.ravel()[source[source >= 0]]
    link = (np.arange(source.size), source.ravel(), source.ravel() >= 0)
    return linked(values, x.shape, [link], indices)


def _widened(x):
    if is_float(x.dtype):
        return x.astype(float)
    return x.astype(np.uint64 if x.dtype.kind == "u" else np.int64)


def _present(x, where):
    return np.broadcast_to(True if where is None else where, x.shape).ravel()


@_quietly
def _best(x, axes, spans, beats, fill, where=None, index_axes=None):
    flat, present = _widened(x).ravel(), _present(x, where)
    source = np.full(_pooled_shape(x.shape, axes, spans), -1)
    for output, cells, _ in _windows(x.shape, axes, spans):
        winner = np.full(output.shape, -1)
        for cell in cells:
            wins = (winner < 0) | beats(flat[cell], flat[winner]) | np.isnan(flat[cell])
            winner = np.where(present[cell] & wins, cell, winner)
        source.flat[output] = winner
    return copy(x, source, fill, _index(source, x.shape, index_axes or axes))


def _index(source, shape, index_axes):
    index = np.zeros_like(source)
    for axis in _axes(index_axes, len(shape)):
        coordinate = source // max(1, math.prod(shape[axis + 1 :])) % max(1, shape[axis])
        index = index * shape[axis] + coordinate
    return np.where(source < 0, -1, index).astype(np.int32)


def _worst(x, end, empty_value):
    return limits(x.dtype)[end] if empty_value is None else empty_value


@_quietly
def _reduce(x, axes, spans, where, rule, empty=0):
    """`rule(cells, present, declared)` gives a window's value and its slope in each cell."""
    flat, present = x.ravel().astype(float), _present(x, where)
    values, links = np.zeros(_pooled_shape(x.shape, axes, spans)), []
    for output, cells, declared in _windows(x.shape, axes, spans):
        value, slopes = rule(np.where(present[cells], flat[cells], 0), present[cells], declared)
        values.flat[output] = np.where(present[cells].any(0), value, empty)
        links.append((output, cells, np.where(present[cells], slopes, 0)))
    return linked(values, x.shape, links)


def _totals(x, axes, spans, where):
    """The sums of integers, as Python's own, which neither round nor wrap."""
    flat = np.where(_present(x, where), _widened(x).ravel(), 0).astype(object)
    totals = np.zeros(_pooled_shape(x.shape, axes, spans), object)
    for output, cells, _ in _windows(x.shape, axes, spans):
        totals.flat[output] = flat[cells].sum(0)
    return totals


def _mean(x, axes, spans, where, count_include_pad=True, divisor_override=None):
    def divisor(cells, present, declared):
        padding = float(declared - len(cells)) if count_include_pad else 0
        return divisor_override or present.sum(0) + padding

    def rule(cells, *counts):
        return cells.sum(0) / divisor(cells, *counts), 1 / divisor(cells, *counts)

    if is_float(x.dtype):
        return _reduce(x, axes, spans, where, rule)
    divisors = _reduce(x, axes, spans, where, lambda *window: (divisor(*window), 0)).values
    divisors = np.frompyfunc(lambda count: int(count) or 1, 1, 1)(divisors)
    return Answer((_totals(x, axes, spans, where) / divisors).astype(float), None, None)


def output_shape(shape, *window, axes, **options):
    return _pooled_shape(shape, axes, _fixed(shape, *window, axes=axes, **options))


@_with_fixed_windows
def max_pool(x, axes, spans, where, empty_value=None):
    return _best(x, axes, spans, np.greater, _worst(x, 0, empty_value), where, range(x.ndim))


@_with_fixed_windows
def min_pool(x, axes, spans, where, empty_value=None):
    return _best(x, axes, spans, np.less, _worst(x, 1, empty_value), where, range(x.ndim))


avg_pool = _with_fixed_windows(_mean)


@_with_fixed_windows
def sum_pool(x, axes, spans, where):
    if is_float(x.dtype):
        return _mean(x, axes, spans, where, divisor_override=1)
    wrapped = (_totals(x, axes, spans, where) % 2**64).astype(np.uint64)
    return Answer(wrapped.astype(_widened(x).dtype), None, None)


@_with_fixed_windows
def lp_pool(x, axes, spans, where, p):
    def rule(cells, present, declared):
        if p == np.inf:
            norm = np.abs(cells).max(0, initial=0)
            return norm, np.sign(cells) * (np.abs(cells) == norm)
        norm = (np.abs(cells) ** p).sum(0) ** (1 / p)
        return norm, np.where(cells == 0, 0, np.sign(cells) * (np.abs(cells) / norm) ** (p - 1))

    return _reduce(x, axes, spans, where, rule)


def _spread(x, axes, spans, where, ddof=0, is_root=False):
    def rule(cells, present, declared):
        first = np.where(present, cells, -np.inf).max(0, initial=-np.inf)
        cells, divisor = np.where(present, cells - first, 0), present.sum(0) - ddof
        deviations = np.where(present, cells - cells.sum(0) / present.sum(0), 0)
        variance = np.where(divisor > 0, (deviations**2).sum(0) / divisor, 0)
        slopes = deviations / divisor * (variance**-0.5 if is_root else 2)
        return variance ** (0.5 if is_root else 1), np.where(variance == 0, 0, slopes)

    return _reduce(x, axes, spans, where, rule)


var_pool = _with_fixed_windows(_spread)
std_pool = functools.partial(var_pool, is_root=True)


@_with_fixed_windows
def median_pool(x, axes, spans, where):
    def rule(cells, present, declared):
        ranks = np.lexsort([cells, ~present], 0).argsort(0) if cells.size else cells
        count, has_nan = present.sum(0), np.isnan(cells).any(0)
        shares = (ranks == (count - 1) // 2) / 2 + (ranks == count // 2) / 2
        median = np.where(shares > 0, shares * cells, 0).sum(0)
        return np.where(has_nan, np.nan, median), np.where(has_nan, 0, shares)

    return _reduce(x, axes, spans, where, rule)


@_with_fixed_windows
def logsumexp_pool(x, axes, spans, where):
    def rule(cells, present, declared):
        cells = np.where(present, cells, -np.inf)
        peak = cells.max(0, initial=-np.inf)
        terms = np.where(cells == np.inf, 1, np.exp(cells - peak))
        return np.logaddexp.reduce(cells, 0), np.where(peak == -np.inf, 0, terms / terms.sum(0))

    return _reduce(x, axes, spans, where, rule, -np.inf)


@_with_fixed_windows
def _gem_pool(x, axes, spans, where, p=3.0, eps=1e-6):
    powers = np.broadcast_to(np.asarray(p, float), x.shape).ravel()
    powers = powers[_planes(x.shape, axes)[:, *[0] * len(axes)]]

    def rule(cells, present, declared):
        floored, count = np.maximum(cells, eps), present.sum(0)
        mean = (np.where(present, floored**powers, 0).sum(0) / count) ** (1 / powers)
        return mean, np.where(cells < eps, 0, (floored / mean) ** (powers - 1) / count)

    return _reduce(x, axes, spans, where, rule)


def gem_pool(x, kernel_size=None, *window, **options):
    return _gem_pool(x, kernel_size, *window, **options)


def blur_pool(x, kernel_size=3, stride=2, padding=None, *, axes, boundary="reflect"):
    sizes = _each(kernel_size, len(_axes(axes, x.ndim)))
    padding = [((k - 1) // 2, k // 2) for k in sizes] if padding is None else padding
    rows = [[math.comb(k - 1, j) / 2 ** (k - 1) for j in range(k)] for k in sizes]
    weights = functools.reduce(np.kron, rows, [1.0])[:, None]

    @_with_fixed_windows
    def pool(x, axes, spans, where):
        return _reduce(x, axes, spans, where, lambda x, *_: ((weights * x).sum(0), weights))

    modes = [mode or "constant" for mode in _each(boundary, len(sizes))]
    return pool(x, sizes, stride, padding, axes=axes, boundary=modes)


def torch_lp_pool(x, *window, axes, p, **options):
    """`lp_pool{N}d` for a finite `p`: no absolute value, and a partial window is rescaled."""
    taps = math.prod(_each(window[0], len(axes)))

    def rule(cells, present, declared):
        root = ((cells**p).sum(0) * taps / declared) ** (1 / p)
        slopes = taps / declared * cells ** (p - 1) * root ** (1 - p)
        return root, np.where(cells.any(0), slopes, 0)

    return _reduce(x, axes, _fixed(x.shape, *window, axes=axes, **options), None, rule)


def adaptive_avg_pool(x, output_size, *, axes, where=None):
    return _mean(x, axes, _adaptive(x.shape, output_size, axes), where)


def adaptive_max_pool(x, output_size, *, axes, where=None, index_axes=None, empty_value=None):
    spans = _adaptive(x.shape, output_size, axes)
    return _best(x, axes, spans, np.greater, _worst(x, 0, empty_value), where, index_axes)


def _globally(pool, x, *, axes, **options):
    answer, axes = pool(x, 1, axes=axes, **options), tuple(_axes(axes, x.ndim))
    indices = None if answer.indices is None else answer.indices.squeeze(axes)
    return Answer(
        answer.values.squeeze(axes), answer.vjp, lambda v: answer.jvp(v).squeeze(axes), indices
    )


global_avg_pool = functools.partial(_globally, adaptive_avg_pool)
global_max_pool = functools.partial(_globally, adaptive_max_pool)


def _by_segments(pool, x, segment_ids, num_segments, *, axis, where=None, **options):
    """Each segment is the whole axis, with the other cells masked."""
    axis %= x.ndim
    ids = segment_ids.reshape(segment_ids.shape + (1,) * (x.ndim - axis - 1))
    masks = ((ids == each) & (True if where is None else where) for each in range(num_segments))
    answers = [pool(x, 1, axes=axis, where=mask, **options) for mask in masks]

    def vjp(cotangent):
        parts = np.split(np.asarray(cotangent), num_segments, axis)
        return sum(answer.vjp(part) for answer, part in zip(answers, parts, strict=True))

    def joined(parts):
        return None if parts[0] is None else np.concatenate(parts, axis)

    return Answer(
        joined([answer.values for answer in answers]),
        _quietly(vjp),
        lambda tangent: joined([answer.jvp(tangent) for answer in answers]),
        joined([answer.indices for answer in answers]),
    )


segment_avg_pool = functools.partial(_by_segments, adaptive_avg_pool)
segment_max_pool = functools.partial(_by_segments, adaptive_max_pool)


def fractional_max_pool(x, kernel_size, *, output_size, axes, samples, index_axes=None):
    spans = _fractional(x.shape, kernel_size, output_size, axes, samples)
    return _best(x, axes, spans, np.greater, limits(x.dtype)[0], None, index_axes)


def _targets(indices, shape, index_axes):
    """The flat position that each index names in an array of `shape`, or -1."""
    shape, index_axes = np.array(shape), _axes(index_axes, len(shape))
    targets = np.full(indices.shape, -1)
    for cell in np.ndindex(*indices.shape):
        if indices[cell] >= 0:
            target = np.array(cell)
            target[index_axes] = np.unravel_index(int(indices[cell]), shape[index_axes])
            targets[cell] = np.ravel_multi_index(target, shape)
    return targets


@_quietly
def max_unpool(x, indices, *, output_size, axes, index_axes=None, repeated="last"):
    shape = np.array(x.shape)
    shape[_axes(axes, x.ndim)] = output_size
    targets = _targets(np.broadcast_to(indices, x.shape), shape, index_axes or axes)
    if repeated == "sum":
        taken = copy(np.zeros(shape), targets, 0)
        return Answer(taken.vjp(x).astype(_widened(x).dtype).astype(x.dtype), taken.jvp, taken.vjp)
    source = np.full(shape, -1)
    for flat in np.flatnonzero(targets >= 0):
        source.flat[targets.flat[flat]] = flat
    return copy(x, source, 0)


def take_winners(x, indices, *, axes, index_axes=None, empty_value=0):
    shape = np.array(x.shape)
    shape[_axes(axes, x.ndim)] = 1
    indices = np.broadcast_to(indices, np.broadcast_shapes(shape, indices.shape))
    return copy(x, _targets(indices, x.shape, index_axes or axes), empty_value)


def masked_fill(x, mask, value):
    return copy(x, np.where(mask, -1, np.arange(x.size).reshape(x.shape)), value)


def chain(first, second):
    """The answer of `second`, computed from the values of `first`, as a function of its input."""
    return Answer(
        second.values,
        lambda cotangent: first.vjp(second.vjp(cotangent)),
        lambda tangent: second.jvp(first.jvp(tangent)),
        second.indices,
    )
