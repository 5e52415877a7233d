"""One record for each public function, from which all the tests learn what to do with it.

A new operator needs its record in `RECORDS`, and a function of its name in `oracle/`.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace

import jax.numpy as jnp
import numpy as np

import jaxpool
from tests.hunt import calls
from tests.support import oracle


@dataclass(frozen=True)
class Record:
    # The parameters that every release keeps, without annotations.
    signature: str
    # The arguments of a valid call, with the input first. The tests of errors replace each in turn.
    valid: dict
    _: KW_ONLY
    # Small calls by name, which meet every transformation, sharding and export. `example(lib, x)`
    # calls `lib`, which is jaxpool or the oracle, and returns one array. It pools axes 2 and 3 of
    # a 4-D float array, which are at least 4 long. There may be none if another function's
    # examples run the same kernels.
    examples: dict[str, Callable]
    # `draw(name, rng)` returns a random `Case` for the hunt, which picks operators by `weight`.
    draw: Callable | None
    weight: float = 1
    # Each result is a copy of a cell, so it keeps the dtype and must equal the oracle's exactly.
    copies: bool = False
    # It picks cells by their order, so it must not tell apart cells that round to one value.
    compares: bool = False
    # Its slopes vary with the input, so derivatives are checked only on tame data.
    is_curved: bool = False
    # It adds up a window's cells, so the hunt also draws windows long enough to lose digits.
    adds_up: bool = False
    # It can be written as ONNX. Otherwise `to_onnx/` must test its refusal.
    exports_to_onnx: bool = True


def function(name):
    """Returns the public function of a name such as `max_pool` or `flax.max_pool`."""
    return operator.attrgetter(name)(jaxpool)


def takes(name, *arguments):
    """Returns whether the function has all of these parameters."""
    return {*arguments} <= inspect.signature(function(name)).parameters.keys()


# Parts of signatures.
_WINDOW = "kernel_size, stride=None, padding=0"
_FIXED = f"{_WINDOW}, *, axes, dilation=1, ceil_mode=False"
_INDICES = "return_indices=False, index_axes=None"
_STATISTIC = "dilation=1, ceil_mode=False, where=None, boundary=None"
_SEGMENTS = "x, segment_ids, num_segments, *, axis, where=None"

# Parts of valid calls.
AXES = (2, 3)
X = np.ones((2, 3, 6, 8), np.float32)
INDICES = np.zeros(X.shape, np.int32)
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


def _pool_and_unpool(lib, x):
    unpool = functools.partial(lib.max_unpool, output_size=x.shape[2:], axes=AXES)
    if lib is jaxpool:
        return unpool(*jaxpool.max_pool(x, 3, 2, 1, axes=AXES, return_indices=True))
    pooled = oracle.max_pool(x, 3, 2, 1, axes=AXES)
    return oracle.chain(pooled, unpool(pooled.values, pooled.indices))


def _sum_of_two_regions(name, lib, x):
    """Pools two boxes of each image and adds them, so that the result has the input's rank."""
    if lib is jaxpool:
        return function(name)(x, jnp.broadcast_to(_BOXES, (x.shape[0], 2, 4)), 2).sum(1)
    answer = getattr(oracle, name)(x, np.stack([_BOXES] * len(x)), 2)
    return oracle.Answer(
        answer.values.sum(1),
        lambda cotangent: answer.vjp(np.stack([cotangent] * 2, 1)),
        lambda tangent: answer.jvp(tangent).sum(1),
    )


RECORDS = {
    "max_pool": Record(
        f"x, {_FIXED}, where=None, {_INDICES}, boundary=None, empty_value=None",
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
        f"x, {_FIXED}, where=None, {_INDICES}, boundary=None, empty_value=None",
        _IN_WINDOWS,
        examples={"min": lambda lib, x: lib.min_pool(x, (2, 3), 1, "SAME", axes=AXES)},
        draw=calls.masked(calls.any_window),
        copies=True,
        compares=True,
    ),
    "sum_pool": Record(
        f"x, {_FIXED}, where=None, boundary=None",
        _IN_WINDOWS,
        examples={"sum": lambda lib, x: lib.sum_pool(x, 2, 1, "CAUSAL", axes=AXES)},
        draw=calls.masked(calls.any_window),
        weight=2,
        adds_up=True,
    ),
    "avg_pool": Record(
        f"x, {_FIXED}, where=None, count_include_pad=True, divisor_override=None, boundary=None",
        _IN_WINDOWS,
        examples={
            "avg": lambda lib, x: lib.avg_pool(x, 3, 2, 1, axes=AXES, ceil_mode=True),
            "avg_masked": lambda lib, x: lib.avg_pool(
                x, 2, 2, 1, axes=AXES, count_include_pad=False, where=_mask(x)
            ),
        },
        draw=calls.masked(
            calls.any_window, count_include_pad=[False, True], divisor_override=[None] * 5 + [7, -3]
        ),
        weight=3,
        adds_up=True,
    ),
    "lp_pool": Record(
        f"x, {_WINDOW}, *, axes, p, {_STATISTIC}",
        _IN_WINDOWS | {"p": 2},
        examples={"lp": lambda lib, x: lib.lp_pool(x, 2, (1, 2), axes=AXES, p=3)},
        draw=calls.masked(calls.any_window, p=[2, 2, 3, 1.5, 1, 0.5, math.inf]),
        weight=1.5,
        is_curved=True,
        adds_up=True,
    ),
    "adaptive_max_pool": Record(
        f"x, output_size, *, axes, where=None, {_INDICES}, empty_value=None",
        _IN_BINS,
        examples={"adaptive_max": lambda lib, x: lib.adaptive_max_pool(x, (3, 5), axes=AXES)},
        draw=calls.masked(calls.adaptive_bins),
        weight=3,
        copies=True,
        compares=True,
    ),
    "adaptive_avg_pool": Record(
        "x, output_size, *, axes, where=None",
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
        "x, *, axes, where=None",
        {"x": X, "axes": AXES},
        examples={},
        draw=calls.masked(calls.whole_axes),
        weight=0.3,
        adds_up=True,
    ),
    "global_max_pool": Record(
        f"x, *, axes, where=None, {_INDICES}, empty_value=None",
        {"x": X, "axes": AXES},
        examples={},
        draw=calls.masked(calls.whole_axes),
        weight=0.3,
        copies=True,
        compares=True,
    ),
    "var_pool": Record(
        f"x, {_WINDOW}, *, axes, ddof=0, {_STATISTIC}",
        _IN_WINDOWS,
        examples={},
        draw=calls.masked(calls.statistic_window, ddof=[0, 0, 1, 2.5]),
        is_curved=True,
        adds_up=True,
    ),
    "std_pool": Record(
        f"x, {_WINDOW}, *, axes, ddof=0, {_STATISTIC}",
        _IN_WINDOWS,
        examples={
            "std_masked": lambda lib, x: lib.std_pool(x, (2, 3), 2, 1, axes=AXES, where=_mask(x))
        },
        draw=calls.masked(calls.statistic_window, ddof=[0, 0, 1]),
        is_curved=True,
        adds_up=True,
    ),
    "median_pool": Record(
        f"x, {_WINDOW}, *, axes, {_STATISTIC}",
        _IN_WINDOWS,
        examples={
            "median": lambda lib, x: lib.median_pool(x, 2, (2, 1), 1, axes=AXES),
            "median_long": lambda lib, x: lib.median_pool(x, (8, 9), 2, 5, axes=AXES),
        },
        draw=calls.masked(calls.statistic_window),
        weight=2,
        compares=True,
    ),
    "logsumexp_pool": Record(
        f"x, {_WINDOW}, *, axes, {_STATISTIC}",
        _IN_WINDOWS,
        examples={"logsumexp": lambda lib, x: lib.logsumexp_pool(x, 2, (1, 2), axes=AXES)},
        draw=calls.masked(calls.statistic_window),
        is_curved=True,
        adds_up=True,
    ),
    "gem_pool": Record(
        f"x, kernel_size=None, stride=None, padding=0, *, axes, p=3.0, eps=1e-06, {_STATISTIC}",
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
        "x, kernel_size=3, stride=2, padding=None, *, axes, boundary='reflect'",
        _IN_WINDOWS | {"padding": 0},
        examples={"blur": lambda lib, x: lib.blur_pool(x, axes=AXES, boundary=("wrap", None))},
        draw=calls.blur_pool,
    ),
    "segment_avg_pool": Record(
        _SEGMENTS,
        _IN_SEGMENTS,
        examples={
            "segment_avg": lambda lib, x: lib.segment_avg_pool(
                x, _ids(x), 4, axis=3, where=_mask(x)
            )
        },
        draw=calls.segments,
        weight=0.7,
    ),
    "segment_max_pool": Record(
        f"{_SEGMENTS}, return_indices=False, empty_value=None",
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
        "*, channels_last=False",
        {"input": X} | _IN_REGIONS,
        examples={"roi_align": functools.partial(_sum_of_two_regions, "roi_align")},
        draw=calls.regions,
    ),
    "roi_pool": Record(
        "input, boxes, output_size, spatial_scale=1.0, *, channels_last=False",
        {"input": X} | _IN_REGIONS,
        examples={"roi_pool": functools.partial(_sum_of_two_regions, "roi_pool")},
        draw=calls.regions,
        weight=0.7,
        copies=True,
        compares=True,
    ),
    "multiscale_roi_align": Record(
        "features, boxes, output_size, spatial_scales, sampling_ratio=2, aligned=False, "
        "*, canonical_scale=224, canonical_level=4, channels_last=False",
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
        f"lengths, {_WINDOW}, *, dilation=1, ceil_mode=False",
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


def _torch_records(rank):
    """Returns the records of PyTorch's names, most of which only rename the arguments above."""

    def record(parameters, valid, draw=None, **more):
        signature = f"input, {parameters}, channels_last=False"
        return Record(signature, {"input": X} | valid, examples={}, draw=draw, **more)

    window, bins = {"kernel_size": 2}, {"output_size": 2}
    max_pool = record(f"{_WINDOW}, dilation=1, ceil_mode=False, return_indices=False, *", window)
    divisor = "divisor_override=None, " * (rank > 1)
    records = {
        f"max_pool{rank}d": max_pool,
        f"max_pool{rank}d_with_indices": max_pool,
        f"max_unpool{rank}d": record(
            f"indices, {_WINDOW}, output_size=None, *",
            window | {"indices": INDICES},
        ),
        f"avg_pool{rank}d": record(
            f"{_WINDOW}, ceil_mode=False, count_include_pad=True, {divisor}*", window
        ),
        f"lp_pool{rank}d": record(
            "norm_type, kernel_size, stride=None, ceil_mode=False, *",
            window | {"norm_type": 2},
            draw=calls.torch_lp_pool if rank < 3 else None,
            weight=0.25,
            is_curved=True,
        ),
        f"adaptive_avg_pool{rank}d": record("output_size, *", bins),
        f"adaptive_max_pool{rank}d": record("output_size, return_indices=False, *", bins),
    }
    if rank > 1:
        records[f"fractional_max_pool{rank}d"] = record(
            "kernel_size, output_size=None, output_ratio=None, return_indices=False, "
            "*, key=None, samples=None",
            window | bins | {"samples": np.full(rank, 0.5, np.float32)},
        )
    return records


_FLAX = Record(
    "inputs, window_shape, strides=None, padding='VALID'",
    {"inputs": X, "window_shape": (2, 2)},
    examples={},
    draw=None,
)
RECORDS |= _torch_records(1) | _torch_records(2) | _torch_records(3)
RECORDS |= {
    "flax.max_pool": _FLAX,
    "flax.min_pool": _FLAX,
    "flax.avg_pool": replace(_FLAX, signature=f"{_FLAX.signature}, count_include_pad=True"),
}

# By the name of each example: its record, its call of jaxpool, and its call of the oracle.
RECORD_OF = {name: record for record in RECORDS.values() for name in record.examples}
OPERATORS = {name: functools.partial(RECORD_OF[name].examples[name], jaxpool) for name in RECORD_OF}
REFERENCES = {name: functools.partial(RECORD_OF[name].examples[name], oracle) for name in RECORD_OF}
