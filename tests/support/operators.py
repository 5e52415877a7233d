"""One record for each public function, from which all the tests learn what to do with it.

A new operator needs its record in `RECORDS`, and a function of its name in `oracle/`.
"""

import functools
import inspect
import math
import operator

import jax.numpy as jnp
import numpy as np

import jaxpool
from tests.hunt import calls
from tests.support import oracle
from tests.support.named_forms import NAMED_FORMS
from tests.support.record import INDICES, WINDOW, Record, X


def function(name):
    """Returns the public function of a name such as `max_pool` or `flax.max_pool`."""
    return operator.attrgetter(name)(jaxpool)


def takes(name, *arguments):
    """Returns whether the function has all of these parameters."""
    return {*arguments} <= inspect.signature(function(name)).parameters.keys()


# Parts of signatures.
_FIXED = f"{WINDOW}, *, axes, dilation=1, ceil_mode=False"
_INDICES = "return_indices=False, index_axes=None"
_EMPTY = "min_count=1, empty_value=None"
_WEIGHTED = f"weights=None, {_EMPTY}"
_STATISTIC = "dilation=1, ceil_mode=False, where=None, boundary=None"
_SEGMENTS = "x, segment_ids, num_segments, *, axis"

# Parts of valid calls.
AXES = (2, 3)
_IN_WINDOWS = {"x": X, "kernel_size": 2, "axes": AXES}
_IN_BINS = {"x": X, "output_size": 2, "axes": AXES}
_IN_SEGMENTS = {"x": X, "segment_ids": INDICES[0, 0, 0], "num_segments": 2, "axis": 3}
_IN_REGIONS = {"boxes": np.float32([[1, 0, 0, 3, 3]]), "output_size": 2}

# Parts of examples.
_SAMPLES = np.float32([0.3, 0.8])
_PLACES = np.int32([[3, -1, 15], [0, 3, 7]])
_BOXES = np.float32([[0.5, -1, 6.25, 3], [2, 1, 3, 1.5]])


def _mask(x):
    rows, columns = np.indices(x.shape[2:])
    return (rows + 2 * columns) % 3 > 0


def _ids(x):
    return np.resize(np.int32([2, 0, -1, 2, 0]), x.shape[3])


def _squares(lib, x):
    """Returns weights that follow from `x`, so that a derivative in `x` checks theirs too."""
    return x * x if lib is jaxpool else oracle.SQUARES


def _added_along(answer, axis):
    """Returns the oracle's `answer` summed along `axis`, so that it has the input's rank."""
    return oracle.Answer(
        answer.values.sum(axis),
        lambda c: answer.vjp(np.broadcast_to(np.expand_dims(c, axis), answer.values.shape)),
        lambda tangent: answer.jvp(tangent).sum(axis),
    )


def _sum_of_taps(lib, x):
    windows = lib.extract_windows(x, (2, 3), (1, 2), (0, 1), axes=AXES, fill_value=1)
    return windows.sum((4, 5)) if lib is jaxpool else _added_along(windows, (4, 5))


def _sum_of_quantiles(lib, x):
    both = lib.quantile_pool(x, (1, 3), 1, axes=AXES, q=(0.3, 1), where=_mask(x))
    return both.sum(0) if lib is jaxpool else _added_along(both, 0)


def _pool_and_unpool(lib, x):
    unpool = functools.partial(lib.max_unpool, output_size=x.shape[2:], axes=AXES)
    if lib is jaxpool:
        return unpool(*jaxpool.max_pool(x, 3, 2, 1, axes=AXES, return_indices=True))
    pooled = oracle.max_pool(x, 3, 2, 1, axes=AXES)
    return oracle.chain(pooled, unpool(pooled.values, pooled.indices))


def _sum_of_two_regions(name, lib, x):
    """Pools two boxes of each image, and adds them."""
    if lib is jaxpool:
        return function(name)(x, jnp.broadcast_to(_BOXES, (x.shape[0], 2, 4)), 2).sum(1)
    return _added_along(getattr(oracle, name)(x, np.stack([_BOXES] * len(x)), 2), 1)


RECORDS = {
    "max_pool": Record(
        f"x, {_FIXED}, where=None, {_INDICES}, boundary=None, {_EMPTY}",
        _IN_WINDOWS,
        examples={
            "max": lambda lib, x: lib.max_pool(x, 3, 2, 1, axes=AXES),
            "max_disjoint": lambda lib, x: lib.max_pool(x, 2, axes=AXES),
            "max_dilated_masked": lambda lib, x: lib.max_pool(
                x, 2, (2, 1), 1, axes=AXES, dilation=(1, 2), ceil_mode=True, where=_mask(x)
            ),
            "max_with_boundary": lambda lib, x: lib.max_pool(
                x,
                2,
                2,
                1,
                axes=AXES,
                where=_mask(x),
                boundary=("reflect", "constant"),
                empty_value=1,
            ),
        },
        draw=calls.masked(calls.any_window),
        weight=4,
        copies=True,
        compares=True,
    ),
    "min_pool": Record(
        f"x, {_FIXED}, where=None, {_INDICES}, boundary=None, {_EMPTY}",
        _IN_WINDOWS,
        examples={"min": lambda lib, x: lib.min_pool(x, (2, 3), 1, "SAME", axes=AXES)},
        draw=calls.masked(calls.any_window),
        copies=True,
        compares=True,
    ),
    "sum_pool": Record(
        f"x, {_FIXED}, where=None, boundary=None, {_WEIGHTED}",
        _IN_WINDOWS,
        examples={"sum": lambda lib, x: lib.sum_pool(x, 2, 1, "CAUSAL", axes=AXES)},
        draw=calls.masked(calls.any_window),
        weight=2,
        adds_up=True,
    ),
    "avg_pool": Record(
        f"x, {_FIXED}, where=None, count_include_pad=True, divisor_override=None, "
        f"boundary=None, {_WEIGHTED}",
        _IN_WINDOWS,
        examples={
            "avg": lambda lib, x: lib.avg_pool(x, 3, 2, 1, axes=AXES, ceil_mode=True),
            "avg_masked": lambda lib, x: lib.avg_pool(
                x, 2, 2, 1, axes=AXES, count_include_pad=False, where=_mask(x)
            ),
            "avg_weighted": lambda lib, x: lib.avg_pool(
                x, 2, (2, 1), 1, axes=AXES, weights=_squares(lib, x), min_count=2, empty_value=1
            ),
        },
        draw=calls.masked(
            calls.any_window, count_include_pad=[False, True], divisor_override=[None] * 5 + [7, -3]
        ),
        weight=3,
        adds_up=True,
    ),
    "lp_pool": Record(
        f"x, {WINDOW}, *, axes, p, {_STATISTIC}, {_EMPTY}",
        _IN_WINDOWS | {"p": 2},
        examples={"lp": lambda lib, x: lib.lp_pool(x, 2, (1, 2), axes=AXES, p=3)},
        draw=calls.masked(calls.any_window, p=[2, 2, 3, 1.5, 1, 0.5, math.inf]),
        weight=1.5,
        is_curved=True,
        adds_up=True,
    ),
    "adaptive_max_pool": Record(
        f"x, output_size, *, axes, where=None, {_INDICES}, {_EMPTY}",
        _IN_BINS,
        examples={"adaptive_max": lambda lib, x: lib.adaptive_max_pool(x, (3, 5), axes=AXES)},
        draw=calls.masked(calls.adaptive_bins),
        weight=3,
        copies=True,
        compares=True,
    ),
    "adaptive_avg_pool": Record(
        f"x, output_size, *, axes, where=None, {_WEIGHTED}",
        _IN_BINS,
        examples={"adaptive_avg": lambda lib, x: lib.adaptive_avg_pool(x, (3, 5), axes=AXES)},
        draw=calls.masked(calls.adaptive_bins),
        weight=2,
    ),
    "fractional_max_pool": Record(
        f"x, kernel_size, *, output_size, axes, key=None, samples=None, {_INDICES}",
        _IN_WINDOWS | {"output_size": 2, "samples": np.float32([0.5, 0.5])},
        examples={
            "fractional_max": lambda lib, x: lib.fractional_max_pool(
                x, 2, output_size=3, axes=AXES, samples=_SAMPLES
            )
        },
        draw=calls.fractional_max_pool,
        weight=1.5,
        copies=True,
        compares=True,
        exports_to_onnx=False,
    ),
    "max_unpool": Record(
        "x, indices, *, output_size, axes, index_axes=None, repeated='last'",
        _IN_BINS | {"indices": INDICES},
        examples={
            "unpool": _pool_and_unpool,
            "unpool_sum": lambda lib, x: lib.max_unpool(
                x, _ids(x), output_size=2, axes=AXES, repeated="sum"
            ),
        },
        draw=calls.max_unpool,
        weight=1.5,
        copies=True,
    ),
    "take_winners": Record(
        "x, indices, *, axes, index_axes=None, empty_value=0",
        {"x": X, "indices": INDICES, "axes": AXES},
        examples={"take_winners": lambda lib, x: lib.take_winners(x, _PLACES, axes=AXES)},
        draw=calls.take_winners,
        weight=0.5,
        copies=True,
    ),
    "global_avg_pool": Record(
        f"x, *, axes, where=None, {_WEIGHTED}, keepdims=False",
        {"x": X, "axes": AXES},
        examples={},
        draw=calls.masked(calls.whole_axes),
        weight=0.3,
        adds_up=True,
    ),
    "global_max_pool": Record(
        f"x, *, axes, where=None, {_INDICES}, {_EMPTY}, keepdims=False",
        {"x": X, "axes": AXES},
        examples={},
        draw=calls.masked(calls.whole_axes),
        weight=0.3,
        copies=True,
        compares=True,
    ),
    "var_pool": Record(
        f"x, {WINDOW}, *, axes, ddof=0, {_STATISTIC}, {_WEIGHTED}",
        _IN_WINDOWS,
        examples={},
        draw=calls.masked(calls.statistic_window, ddof=[0, 0, 1, 2.5]),
        is_curved=True,
        adds_up=True,
    ),
    "std_pool": Record(
        f"x, {WINDOW}, *, axes, ddof=0, {_STATISTIC}, {_WEIGHTED}",
        _IN_WINDOWS,
        examples={
            "std_masked": lambda lib, x: lib.std_pool(x, (2, 3), 2, 1, axes=AXES, where=_mask(x)),
            "std_weighted": lambda lib, x: lib.std_pool(
                x, (1, 3), 1, axes=AXES, weights=_squares(lib, x)
            ),
        },
        draw=calls.masked(calls.statistic_window, ddof=[0, 0, 1]),
        is_curved=True,
        adds_up=True,
    ),
    "median_pool": Record(
        f"x, {WINDOW}, *, axes, {_STATISTIC}, {_EMPTY}",
        _IN_WINDOWS,
        examples={
            "median": lambda lib, x: lib.median_pool(x, 2, (2, 1), 1, axes=AXES),
            "median_long": lambda lib, x: lib.median_pool(x, (8, 9), 2, 5, axes=AXES),
        },
        draw=calls.masked(calls.ranked_window),
        weight=1,
        compares=True,
    ),
    "quantile_pool": Record(
        f"x, {WINDOW}, *, axes, q, method='linear', {_STATISTIC}, {_EMPTY}",
        _IN_WINDOWS | {"q": 0.3},
        examples={"quantiles": _sum_of_quantiles},
        draw=calls.quantile_pool,
        weight=2,
        compares=True,
    ),
    "logsumexp_pool": Record(
        f"x, {WINDOW}, *, axes, {_STATISTIC}, {_EMPTY}",
        _IN_WINDOWS,
        examples={"logsumexp": lambda lib, x: lib.logsumexp_pool(x, 2, (1, 2), axes=AXES)},
        draw=calls.masked(calls.statistic_window),
        is_curved=True,
        adds_up=True,
    ),
    "gem_pool": Record(
        "x, kernel_size=None, stride=None, padding=0, *, axes, p=3.0, eps=1e-06, "
        f"{_STATISTIC}, {_EMPTY}",
        _IN_WINDOWS,
        examples={
            "gem_with_an_array": lambda lib, x: lib.gem_pool(
                x, (2, None), axes=AXES, p=np.float32([2.5])
            )
        },
        draw=calls.gem_pool,
        weight=1.5,
        is_curved=True,
        adds_up=True,
    ),
    "blur_pool": Record(
        "x, kernel_size=3, stride=2, padding=None, *, axes, boundary='reflect', sigma=None",
        _IN_WINDOWS | {"padding": 0},
        examples={"blur": lambda lib, x: lib.blur_pool(x, axes=AXES, boundary=("wrap", None))},
        draw=calls.blur_pool,
    ),
    "extract_windows": Record(
        f"x, {_FIXED}, boundary=None, fill_value=0",
        _IN_WINDOWS,
        examples={"extract_windows": _sum_of_taps},
        draw=calls.extract_windows,
        copies=True,
    ),
    "segment_avg_pool": Record(
        f"{_SEGMENTS}, where=None, {_WEIGHTED}",
        _IN_SEGMENTS,
        examples={
            "segment_avg": lambda lib, x: lib.segment_avg_pool(
                x, _ids(x), 4, axis=3, where=_mask(x)
            )
        },
        draw=calls.segments,
        weight=0.7,
        adds_up=True,
    ),
    "segment_sum_pool": Record(
        f"{_SEGMENTS}, where=None, {_WEIGHTED}",
        _IN_SEGMENTS,
        examples={},
        draw=calls.segments,
        weight=0.5,
        adds_up=True,
    ),
    "segment_var_pool": Record(
        f"{_SEGMENTS}, ddof=0, where=None, {_WEIGHTED}",
        _IN_SEGMENTS,
        examples={},
        draw=calls.segments,
        weight=0.5,
        is_curved=True,
        adds_up=True,
    ),
    "segment_std_pool": Record(
        f"{_SEGMENTS}, ddof=0, where=None, {_WEIGHTED}",
        _IN_SEGMENTS,
        examples={"segment_std": lambda lib, x: lib.segment_std_pool(x, _ids(x), 3, axis=3)},
        draw=calls.segments,
        weight=0.5,
        is_curved=True,
        adds_up=True,
    ),
    "segment_logsumexp_pool": Record(
        f"{_SEGMENTS}, where=None, {_EMPTY}",
        _IN_SEGMENTS,
        examples={},
        draw=calls.segments,
        weight=0.5,
        is_curved=True,
        adds_up=True,
    ),
    "segment_softmax": Record(
        f"{_SEGMENTS}, where=None",
        _IN_SEGMENTS,
        examples={"segment_softmax": lambda lib, x: lib.segment_softmax(x, _ids(x), 3, axis=3)},
        draw=calls.segments,
        weight=0.5,
        is_curved=True,
    ),
    "segment_min_pool": Record(
        f"{_SEGMENTS}, where=None, return_indices=False, {_EMPTY}",
        _IN_SEGMENTS,
        examples={},
        draw=calls.segments,
        weight=0.4,
        copies=True,
        compares=True,
    ),
    "segment_max_pool": Record(
        f"{_SEGMENTS}, where=None, return_indices=False, {_EMPTY}",
        _IN_SEGMENTS,
        examples={
            "segment_max": lambda lib, x: lib.segment_max_pool(x, _ids(x), 3, axis=3, empty_value=0)
        },
        draw=calls.segments,
        weight=0.7,
        copies=True,
        compares=True,
    ),
    "roi_align": Record(
        "input, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False, "
        "*, channels_last=False, where=None",
        {"input": X} | _IN_REGIONS,
        examples={"roi_align": functools.partial(_sum_of_two_regions, "roi_align")},
        draw=calls.regions,
    ),
    "roi_pool": Record(
        "input, boxes, output_size, spatial_scale=1.0, *, channels_last=False, where=None",
        {"input": X} | _IN_REGIONS,
        examples={"roi_pool": functools.partial(_sum_of_two_regions, "roi_pool")},
        draw=calls.regions,
        weight=0.7,
        copies=True,
        compares=True,
    ),
    "multiscale_roi_align": Record(
        "features, boxes, output_size, spatial_scales, sampling_ratio=2, aligned=False, "
        "*, canonical_scale=224, canonical_level=4, channels_last=False, where=None",
        {"features": [X, X], **_IN_REGIONS, "spatial_scales": (1, 0.5)},
        examples={},
        draw=calls.regions,
        weight=0.3,
    ),
    "masked_fill": Record(
        "x, mask, value",
        {"x": X, "mask": X > 0, "value": 0},
        examples={},
        draw=calls.masked_fill,
        weight=0.5,
        copies=True,
    ),
    "output_lengths": Record(
        f"lengths, {WINDOW}, *, dilation=1, ceil_mode=False",
        {"lengths": np.int32([6, 8]), "kernel_size": 2},
        examples={},
        draw=None,
    ),
    "output_shape": Record(
        f"shape, {_FIXED}",
        {"shape": X.shape, "kernel_size": 2, "axes": AXES},
        examples={},
        draw=None,
    ),
}


RECORDS |= NAMED_FORMS

# By the name of each example: its record, its call of jaxpool, and its call of the oracle.
RECORD_OF = {name: record for record in RECORDS.values() for name in record.examples}
OPERATORS = {name: functools.partial(RECORD_OF[name].examples[name], jaxpool) for name in RECORD_OF}
REFERENCES = {name: functools.partial(RECORD_OF[name].examples[name], oracle) for name in RECORD_OF}
