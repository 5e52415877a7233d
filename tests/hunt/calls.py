"""Draws the geometry and the array arguments of a call.

A geometry, such as `any_window(rng)`, returns a shape and options. The functions that take
`(name, rng)` return a whole `Case`, and each operator's record names one as its `draw`.
"""

import inspect
import math

import numpy as np

import jaxpool
from tests.hunt.case import Case
from tests.support import oracle, sampling
from tests.support.sampling import between, pick

_MOST_TAPS = 30_000  # over all the windows of a plane: the oracle visits each in Python
_INDEX_DTYPES = ["int32", "int32", "int64", "int8", "int16", "uint8", "uint32"]
_WEIGHT_DTYPES = ["float32", "float32", "float32", "bfloat16", "int32", "uint8", "bool"]
_SHARED = {
    "empty_value": [None, None, None, 0, 1],
    "min_count": [None] * 6 + [2, 3, 7],
    "keepdims": [None, True],
}


def _few_windows(rng):
    """Draws windows about as long as the axis, so that a tap has a cell or two."""
    lengths = [pick(rng, [2, 3, 4, 4, 6, 8, 8, 12, 16]) for _ in range(pick(rng, [1, 1, 2]))]
    sizes = [between(rng, (length + 1) // 2, length) for length in lengths]
    return [(n, k, pick(rng, [k, k, 2, n]), 1, 1) for n, k in zip(lengths, sizes, strict=True)]


def _wide_halos(rng):
    """Draws strided windows that reach across most of an axis that many devices divide."""
    length = pick(rng, [2, 3, 4, 4, 7, 8]) * between(rng, 1, 6)
    size, dilation = between(rng, 2, pick(rng, [4, 8, 20])), pick(rng, [1, 1, 2, 3])
    return [(length, size, between(rng, 2, 5), dilation, (size - 1) * dilation)]


def _oversized(rng):
    """Draws a kernel, stride or dilation far beyond the input."""
    scale = pick(rng, [30, 300, 3000, 10**6, 2**40])
    size, dilation = pick(
        rng, [(scale, 1), (scale, 1), (scale // 3, 3), (3, scale), (30, scale // 9)]
    )
    size, dilation = size + between(rng, 0, 3), dilation + pick(rng, [0, 0, 0, 1, 5])
    span = size * dilation
    stride = max(1, span // pick(rng, [2, 7, 40, 300]) + between(rng, 0, 2))
    huge = (between(rng, 1, 24), size, stride, dilation, 2 * span)
    return pick(rng, [[huge], [huge], [huge, (3, 2, 1, 1, 1)], [(4, 2, 2, 1, 0), huge]])


def _thousands(rng):
    size = pick(rng, [2, 3, 5, 16, 100, 700])
    stride = pick(rng, [1, 2, size, size, 2 * size + 1, 600])
    long = (between(rng, 1000, 5000), size, stride, pick(rng, [1, 1, 3]), size)
    image = [(between(rng, 20, 60), size % 4 + 2, between(rng, 1, 3), 1, 1)] * 2
    return pick(rng, [[long], image])


_FAMILIES = [*sampling.FAMILIES.values(), sampling.FAMILIES["small"], _oversized, _thousands]
_FAMILIES += [_few_windows, _wide_halos] * 2


def _fixed_window(rng, families=_FAMILIES):
    while True:
        shape, options = sampling.fixed_window(rng, pick(rng, families))
        pooled = oracle.output_shape(shape, **options)
        sizes = zip(options["axes"], options["kernel_size"], strict=True)
        if math.prod(pooled[axis] * min(size, shape[axis]) for axis, size in sizes) < _MOST_TAPS:
            return shape, options


def any_window(rng):
    """Draws a fixed window, which may have a boundary or be a whole axis."""
    while True:
        shape, options = _fixed_window(rng)
        sizes, dilations = options["kernel_size"], options["dilation"]
        if max(sizes) * max(dilations) > 100 or math.prod(shape) > 2000:
            return shape, options
        if rng.random() < 0.15:
            options["kernel_size"] = (None, *sizes[1:])
        if rng.random() < 0.4:
            options["boundary"] = sampling.boundary(rng, len(sizes))
        if all(oracle.output_shape(shape, **options)):
            return shape, options


def whole_axes(rng):
    lengths = [pick(rng, [1, 2, 4, 7, 8, 11, 16, 32]) for _ in range(between(rng, 1, 2))]
    shape, axes = sampling.layout(rng, lengths)
    return shape, {"axes": axes}


def statistic_window(rng):
    if rng.random() < 0.85:
        return any_window(rng)
    shape, options = whole_axes(rng)
    return shape, options | {"kernel_size": [None] * len(options["axes"])}


def _many_taps(rng):
    """Draws windows with about as many taps as a sorting network takes, or more."""
    sizes = pick(rng, [[between(rng, 26, 80)], [between(rng, 5, 10) for _ in "hw"], [4, 4, 4]])
    sizes, steps = pick(rng, [sizes] * 3 + [[2, 35], [35, 2]]), [1, 1, 1, 2, 3]
    strides = pick(
        rng, [[pick(rng, steps) for _ in sizes]] * 3 + [[k + between(rng, 0, 1) for k in sizes]]
    )
    return [
        (k + between(rng, 0, 2 * k), k, s, pick(rng, steps), k)
        for k, s in zip(sizes, strides, strict=True)
    ]


def ranked_window(rng):
    return _fixed_window(rng, [_many_taps]) if rng.random() < 0.3 else statistic_window(rng)


def adaptive_bins(rng):
    kind = pick(rng, ["few_cells", "few_cells", "many_cells", "upsampling", "global", "thousands"])
    if kind == "global":
        shape, options = whole_axes(rng)
        return shape, options | {"output_size": [1] * len(options["axes"])}
    if kind == "thousands":
        length, count = rng.permutation([between(rng, 2000, 6000), between(rng, 2, 2500)]).tolist()
        shape, axes = sampling.layout(rng, [length])
        return shape, {"output_size": [count], "axes": axes}
    return sampling.adaptive_bins(rng, kind)


def _masked(name, geometry, rng, **more):
    shape, options = geometry(rng)
    if ("max" in name or "min" in name) and "axes" in options:
        options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    options |= {key: pick(rng, choices) for key, choices in more.items()}
    parameters = inspect.signature(getattr(jaxpool, name)).parameters
    options |= {key: pick(rng, _SHARED[key]) for key in _SHARED if key in parameters}
    mask = sampling.mask(rng, shape)
    arrays = () if mask is None else (("where", np.shape(mask), "bool"),)
    takes_weights = "weights" in parameters and not options.get("divisor_override")
    if takes_weights and rng.random() < 0.15:
        options["weights"] = oracle.SQUARES
    elif takes_weights and rng.random() < 0.3:
        lengths = tuple(pick(rng, [n, n, 1]) for n in shape[between(rng, 0, 1) :])
        arrays += (("weights", lengths, pick(rng, _WEIGHT_DTYPES)),)
    return Case(name, shape, options, arrays=arrays)


def masked(geometry, **choices):
    """Returns a `draw` of `geometry`, maybe with a mask, and with one of each list of `choices`."""
    return lambda name, rng: _masked(name, geometry, rng, **choices)


def quantile_pool(name, rng):
    q = [0, 0.1, 0.29, 0.5, 0.75, 1, rng.random(), (0.5,), (0.25, 0.9), (1, 0.6, 0.6, 0.2, 0)]
    methods = [None, None, "lower", "higher", "nearest", "midpoint"]
    return _masked(name, ranked_window, rng, q=q, method=methods)


def torch_lp_pool(name, rng):
    rank = int(name[-2])
    sizes, strides = ([between(rng, 1, 4) for _ in range(rank)] for _ in range(2))
    lengths, last = [size + between(rng, 0, 6) for size in sizes], pick(rng, [False, True])
    options = {"norm_type": pick(rng, [2, 4]), "kernel_size": sizes, "stride": strides}
    options |= {"ceil_mode": pick(rng, [False, True]), "channels_last": last}
    return Case(name, (*lengths, 2) if last else (2, *lengths), options)


def fractional_max_pool(name, rng):
    shape, options, planes = sampling.fractional_window(rng)
    if rng.random() < 0.15:
        count = between(rng, 1000, 3000)
        shape, planes = (2, count + between(rng, 2, 2000)), (2, 1)
        options = {"kernel_size": [between(rng, 1, 3)], "output_size": [count], "axes": (1,)}
    options["index_axes"] = sampling.index_axes(rng, shape, options["axes"])
    samples = "samples", planes, pick(rng, ["float32", "float32", "bfloat16"])
    return Case(name, shape, options, arrays=(samples,))


def gem_pool(name, rng):
    case = _masked(name, statistic_window, rng, eps=[None, 0.25])
    if rng.random() < 0.6:
        return case._replace(options=case.options | {"p": pick(rng, [None, 1, 2.5, 0.01, 20])})
    shape = [pick(rng, [length, 1]) for length in case.shape]
    for axis in case.options["axes"]:
        shape[axis] = 1
    return case._replace(arrays=(*case.arrays, ("p", pick(rng, [(), tuple(shape)]), "float32")))


def blur_pool(name, rng):
    families = [sampling.FAMILIES[kind] for kind in ("small", "small", "sparse", "long", "wide")]
    shape, options = sampling.fixed_window(rng, pick(rng, families))
    del options["dilation"], options["ceil_mode"]
    if rng.random() < 0.5 or not all(oracle.output_shape(shape, **options)):
        del options["padding"]
    rank = len(options["axes"])
    options["boundary"] = pick(rng, [[None], sampling.boundary(rng, rank)])
    options["sigma"] = pick(rng, [None, [pick(rng, [0.8, 1.5, 40]) for _ in range(rank)]])
    # The oracle takes a weight that underflows for no link, where jaxpool multiplies by 0.
    if options["sigma"] and max(options["kernel_size"]) > 7:
        options["sigma"] = [max(options["kernel_size"]) / 5]
    return Case(name, shape, options)


def extract_windows(name, rng):
    while True:
        shape, options = any_window(rng)
        sizes = zip(options["axes"], options["kernel_size"], strict=True)
        taps = math.prod(size or shape[axis] for axis, size in sizes)
        if taps * max(math.prod(oracle.output_shape(shape, **options)), 1) < 10 * _MOST_TAPS:
            return Case(name, shape, options | {"fill_value": pick(rng, [None, 1])})


def segments(name, rng, lengths=(1, 4, 8, 12, 16, 40, 40, 4500)):
    def geometry(rng):
        shape, (axis,) = sampling.layout(rng, [pick(rng, lengths)])
        if shape[axis] < 100 and rng.random() < 0.5:  # so that devices can share any axis
            shape = tuple(length if length > 3 else 4 for length in shape)
        return shape, {"axis": axis, "num_segments": between(rng, 1, 6)}

    more = {"ddof": [0, 0, 1, 2.5]} if name in ("segment_var_pool", "segment_std_pool") else {}
    case = _masked(name, geometry, rng, **more)
    rows = case.shape[: case.options["axis"] % len(case.shape) + 1]
    some_rows = (*(pick(rng, [n, 1]) for n in rows[:-1]), rows[-1])
    ids = (
        "segment_ids",
        pick(rng, [rows, some_rows, rows[-1:], rows[-1:]]),
        pick(rng, _INDEX_DTYPES),
    )
    return case._replace(arrays=(*case.arrays, ids))


def max_unpool(name, rng):
    shape, options = sampling.unpooling(rng)
    options["repeated"] = pick(rng, [None, "sum"])
    places = tuple(pick(rng, [n, n, n, n, 1]) for n in shape)
    return Case(name, shape, options, arrays=(("indices", places, pick(rng, _INDEX_DTYPES)),))


def take_winners(name, rng):
    shape, options = sampling.unpooling(rng)
    places = [pick(rng, [n, n, 1]) for n in shape]
    for axis, length in zip(options["axes"], options.pop("output_size"), strict=True):
        places[axis] = length
    indices = "indices", tuple(places), pick(rng, _INDEX_DTYPES)
    return Case(name, shape, options | {"empty_value": pick(rng, [None, 1])}, arrays=(indices,))


def masked_fill(name, rng):
    shape, _ = sampling.layout(rng, [between(rng, 1, 8)])
    mask = "mask", tuple(pick(rng, [n, n, 1]) for n in shape[between(rng, 0, 1) :]), "bool"
    return Case(name, shape, {"value": 1}, arrays=(mask,))


def regions(name, rng):
    images, count = pick(rng, [1, 2, 2, 4]), pick(rng, [1, 2, 4, 8, 13])
    sides, channels = [between(rng, 1, pick(rng, [4, 16])) for _ in "hw"], pick(rng, [1, 2, 4, 33])
    options = {"output_size": [between(rng, 1, 4) for _ in sides]}
    if rng.random() < 0.15:  # enough for several chunks on a CPU
        sides, channels, count = [4, 6], 512, 40
    if name == "multiscale_roi_align":
        options |= {"spatial_scales": (1, 0.5), "canonical_scale": 3, "canonical_level": 1}
    else:
        options["spatial_scale"] = pick(rng, [1, 1, 0.5, 2])
    if name != "roi_pool":
        options["sampling_ratio"] = pick(rng, [-1, -1, -1, 1, 2, 2, 3])
        options["aligned"] = pick(rng, [False, True])
    last = options["channels_last"] = pick(rng, [False, True])
    boxes = "boxes", pick(rng, [(count, 5), (images, count, 4)]), "float32"
    shape = (images, *sides, channels) if last else (images, channels, *sides)
    mask = [("where", boxes[1][:-1], "bool")] * (rng.random() < 0.25)
    return Case(name, shape, options, arrays=(boxes, *mask))


def long_sum(names, rng):
    """Draws a sum of so many cells that adding them in sequence would lose digits."""
    length = between(rng, 10_000, 30_000)
    name = pick(rng, names)
    if name.startswith("segment"):
        return segments(name, rng, [length])
    shape, axes = sampling.layout(rng, pick(rng, [[length], [length], [length // 100, 100]]))
    options = {"axes": axes} | (
        {"p": pick(rng, [1, 2, 2.5])} if name in ("lp_pool", "gem_pool") else {}
    )
    if not name.startswith("global"):
        options["kernel_size"] = [None] * len(axes)
        if len(axes) == 1 and rng.random() < 0.4:
            options |= {"kernel_size": [between(rng, 4000, 9000)], "stride": [4000]}
    return _masked(name, lambda _: (shape, options), rng)
