"""Random arrays and random calls for the sweeps.

Hypothesis supplies a seed, and the call is drawn from that. Its own strategies would spend a
handful of examples on the simplest calls and on near copies, and each example costs a compilation.
"""

import math
import zlib

import numpy as np
from hypothesis import strategies

from tests.support import oracle

SEEDS = strategies.integers(0, 2**32 - 1)
FLOATS = ["float32"] * 7 + ["bfloat16", "bfloat16", "float16", "float64"]
DTYPES = [
    *FLOATS * 2,
    *["float8_e4m3fn", "float8_e5m2", "bool", "int8", "uint8", "int32", "uint32", "int64"],
]


def generator(*labels):
    """Returns a generator that differs between the tests that were handed the same seed."""
    return np.random.default_rng(zlib.crc32(repr(labels).encode()))


def pick(rng, options):
    return options[rng.integers(len(options))]


def between(rng, low, high):
    return int(rng.integers(low, high + 1))


def sprinkle(rng, x, values, rate):
    chosen = rng.random(x.shape) < rate
    x[chosen] = rng.choice(np.array(values, x.dtype), np.count_nonzero(chosen))
    return x


def ties(rng, shape, dtype):
    """Returns a few whole numbers, repeated everywhere."""
    low = -2 if oracle.limits(dtype)[0] < 0 else 0
    x = rng.integers(low, 2 if np.dtype(dtype) == bool else 3, shape).astype(dtype)
    return sprinkle(rng, x, [-0.0, 0.0], 0.1)


def distinct(rng, shape, dtype="float32"):
    """Returns nonzero cells of distinct magnitudes, as far as the dtype can tell them apart."""
    size = math.prod(shape)
    x = (0.5 + 2 * rng.permutation(size) / max(size, 1)).reshape(shape)
    if "uint" not in np.dtype(dtype).name:
        x *= rng.choice([-1, 1], shape)
    return (x if oracle.is_float(dtype) else x * min(50, oracle.limits(dtype)[1] / 2.5)).astype(
        dtype
    )


def with_nan(rng, shape, dtype):
    """Returns ties, with NaN and the dtype's limits among them."""
    special = [*oracle.limits(dtype), *[np.nan] * 2 * oracle.is_float(dtype)]
    return sprinkle(rng, ties(rng, shape, dtype), special, pick(rng, [0.03, 0.1, 0.4]))


def lowest(rng, shape, dtype):
    """Returns cells that are mostly the value that pads a maximum."""
    return sprinkle(rng, ties(rng, shape, dtype), oracle.limits(dtype)[:1], 0.93)


def highest(rng, shape, dtype):
    """Returns cells that are mostly the value that pads a minimum."""
    return sprinkle(rng, ties(rng, shape, dtype), oracle.limits(dtype)[1:], 0.93)


def every_bit(rng, shape, dtype):
    """Returns numbers that no narrower dtype holds."""
    if oracle.is_float(dtype):
        return rng.uniform(-3, 3, shape).astype(dtype)
    low, high = map(int, oracle.limits(dtype))
    return rng.integers(low, high, shape, "uint64" if low == 0 else "int64", True).astype(dtype)


def flat(rng, shape, dtype):
    """Returns one whole number everywhere."""
    if not oracle.is_float(dtype):
        return np.full(shape, every_bit(rng, (), dtype))
    return np.full(shape, between(rng, 1, 255 if np.dtype(dtype).itemsize > 1 else 4), dtype)


def level(rng, shape, dtype):
    """Returns one float everywhere, often far from zero, so that its products and sums round."""
    scale = pick(rng, [0.1, 100, 1e7, 1e10] if np.dtype(dtype).itemsize > 2 else [0.1])
    return np.full(shape, pick(rng, [-1, 1, 1]) * scale * rng.uniform(1, 4), dtype)


def summable(dtype):
    """Returns kinds of data that overflow no sum, other than by holding an infinity."""
    holds_infinity = oracle.limits(dtype)[1] == np.inf
    narrow_integer = dtype in ("bool", "int8", "uint8")
    return [ties, distinct, *([with_nan, highest] if holds_infinity or narrow_integer else [])]


def layout(rng, lengths):
    """Draws a shape that holds `lengths` among up to two other axes, and their axes in it."""
    ndim = len(lengths) + pick(rng, [0, 1, 1, 2, 2])
    axes = [int(axis) for axis in rng.permutation(ndim)[: len(lengths)]]
    if rng.random() < 0.6:
        axes.sort()
    shape = [between(rng, 1, 3) for _ in range(ndim)]
    for axis, length in zip(axes, lengths, strict=True):
        shape[axis] = length
    return tuple(shape), tuple(pick(rng, [axis, axis - ndim]) for axis in axes)


def mask(rng, shape):
    """Returns None, or a mask that broadcasts to `shape`."""
    if rng.random() < 0.65:
        return None
    kept = [pick(rng, [length, length, length, 1]) for length in shape]
    return rng.random(kept[pick(rng, [0, 0, 1]) :]) < pick(rng, [0.3, 0.8])


def index_axes(rng, shape, axes):
    """Returns None, or `axes` and some others, in any order."""
    if rng.random() < 0.6:
        return None
    pooled = {axis % len(shape) for axis in axes}
    order = map(int, rng.permutation(len(shape)))
    return tuple(axis for axis in order if axis in pooled or rng.random() < 0.7)


# A family gives each pooled axis a (length, kernel size, stride, dilation, most padding).


def _small(rng):
    rank = pick(rng, [1, 2, 2, 2, 3])
    most = 3 if rank < 3 else 2
    return [
        (between(rng, 1, 9), between(rng, 1, most), between(rng, 1, most), 1, 1)
        for _ in range(rank)
    ]


def _dilated(rng):
    return [
        (between(rng, 2, 12), between(rng, 2, 3), between(rng, 1, 4), between(rng, 2, 4), 3)
        for _ in range(between(rng, 1, 2))
    ]


def _sparse(rng):
    """Draws strides and padding beyond the window, so cells are skipped and windows are empty."""
    return [
        (between(rng, 1, 12), between(rng, 1, 3), between(rng, 2, 6), pick(rng, [1, 1, 5]), 7)
        for _ in range(between(rng, 1, 2))
    ]


def _long(rng):
    size = pick(rng, [between(rng, 9, 70), pick(rng, [11, 13, 17, 31, 37, 64, 67])])
    stride, dilation = pick(rng, [1, 1, 2, 3, 7, size]), pick(rng, [1, 1, 1, 2])
    long = (between(rng, size // 2, 3 * size), size, stride, dilation, size)
    short = (between(rng, 2, 4), 2, between(rng, 1, 2), 1, 1)
    return pick(rng, [[long], [long], [long, short], [short, long]])


def _wide(rng):
    sizes = pick(rng, [(5, 5), (5, 5), (4, 4), (4, 6), (7, 7), (3, 3, 3)])
    stride = pick(rng, [1, 1, 2, 3, sizes[0]])
    return [(between(rng, 3, 2 * size + 1), size, stride, 1, size // 2) for size in sizes]


FAMILIES = {"small": _small, "dilated": _dilated, "sparse": _sparse, "long": _long, "wide": _wide}


def fixed_window(rng, family):
    """Returns a shape, and the arguments of a window that fits it."""
    while True:
        lengths, sizes, strides, dilations, most = zip(*family(rng), strict=True)
        shape, axes = layout(rng, lengths)
        even = [between(rng, 0, limit) for limit in most]
        uneven = [(between(rng, 0, limit), between(rng, 0, limit)) for limit in most]
        named = pick(rng, ["VALID", "SAME", "same", "SAME_LOWER", "Causal"])
        options = {
            "kernel_size": sizes,
            "stride": strides,
            "padding": pick(rng, [0, even, uneven, uneven, named, named]),
            "axes": axes,
            "dilation": dilations,
            "ceil_mode": pick(rng, [False, True]),
        }
        if all(oracle.output_shape(shape, **options)):
            return shape, options


def adaptive_bins(rng, kind):
    """Returns a shape, and the arguments of adaptive bins of the given kind."""
    rank = pick(rng, [1, 2, 2] if kind == "many_cells" else [1, 2, 2, 3])
    counts = [between(rng, 1, 5) for _ in range(rank)]
    lengths = {
        "few_cells": lambda: [between(rng, count, 3 * count) for count in counts],
        "many_cells": lambda: [between(rng, 6 * count, 40 * count // rank) for count in counts],
        "upsampling": lambda: [between(rng, 1, count) for count in counts],
    }[kind]()
    shape, axes = layout(rng, lengths)
    if kind == "upsampling":
        counts = [count + between(rng, 1, 3) for count in counts]
    if rank > 1 and rng.random() < 0.25:
        counts[rng.integers(rank)] = None
    return shape, {"output_size": counts, "axes": axes}


def fractional_window(rng):
    """Returns a shape, the arguments of fractional windows, and a shape for their samples."""
    rank = pick(rng, [1, 2, 2, 3])
    sizes = [between(rng, 1, [12, 3, 2][rank - 1]) for _ in range(rank)]
    counts = [between(rng, 1, 5) for _ in range(rank)]
    lengths = [k + n - 1 + between(rng, 0, 6) for k, n in zip(sizes, counts, strict=True)]
    shape, axes = layout(rng, lengths)
    carried = [pick(rng, [int(n), int(n), 1]) for n in np.delete(shape, axes)]
    options = {"kernel_size": sizes, "output_size": counts, "axes": axes}
    return shape, options, (*carried, pick(rng, [rank, rank, 1]))


def unpooling(rng):
    """Returns a shape, and the static arguments of `max_unpool`."""
    shape, axes = layout(rng, [between(rng, 1, 4) for _ in range(between(rng, 1, 3))])
    options = {"axes": axes, "index_axes": index_axes(rng, shape, axes)}
    return shape, options | {"output_size": [between(rng, 1, 5) for _ in axes]}


def unpooling_indices(rng, shape, dtype, own_shape=None, *, output_size, axes, index_axes=None):
    unpooled = np.array(shape)
    unpooled[list(axes)] = output_size
    end = min(unpooled[list(index_axes or axes)].prod(), np.iinfo(dtype).max)
    return rng.integers(-1 if np.dtype(dtype).kind == "i" else 0, end, own_shape or shape, dtype)


def boundary(rng, rank):
    """Returns a name for all the axes, or a name or None for each."""
    names = ["wrap", "reflect", "symmetric", "edge", "constant"]
    return pick(rng, [pick(rng, names), [pick(rng, [*names, None]) for _ in range(rank)]])


def boxes(rng, shape, maps, mistakes=False):
    """Draws boxes of any size, on or off the map, some inside out. `maps` is (images, h, w).

    Corners are eighths, so float32 agrees with exact arithmetic on every edge.
    """
    (images, *sides), count = maps, math.prod(shape[:-1])
    sides, grain = np.array(sides[::-1]), rng.choice([1, 2, 8, 8], (count, 1))
    sizes = (
        sides
        * rng.choice([0, 0.1, 0.3, 0.3, 1, 1, 1, 4, -0.5], (count, 1))
        * rng.random((count, 2))
    )
    starts = sides * rng.uniform(-0.2, 1.2, (count, 2)) - sizes / 2
    numbers = rng.integers(-(rng.random((count, 1)) < 0.3).astype(int), images)
    rows = np.hstack([numbers, np.round(np.hstack([starts, starts + sizes]) * grain) / grain])
    sprinkle(rng, rows[:, 0], [images, -2, 0.5, np.nan], 0.1 * mistakes)
    sprinkle(rng, rows[:, 1:], [np.nan, np.inf, -np.inf], 0.02 * mistakes)
    return np.float32(rows[:, 5 - shape[-1] :]).reshape(shape)
