"""Compiles for an H100 or a TPU v5e, prints the costs, and fails if one is over its budget."""

import argparse
import functools
import itertools
import os
import sys

# Without these, importing JAX makes libtpu ask a cloud metadata server what it runs on.
os.environ.update(
    JAX_PLATFORMS="cpu",
    TPU_SKIP_MDS_QUERY="1",
    TPU_ACCELERATOR_TYPE="v5litepod-4",
    TPU_WORKER_HOSTNAMES="localhost",
    TPU_WORKER_ID="0",
)

import jax
import numpy as np

import jaxpool
from benchmarks import floor_budgets, naive, regions, stock
from benchmarks.cases import Case
from benchmarks.report import print_header, print_row
from benchmarks.targets import cost

WINDOWS = [(3, 2, 1), (2, 2, 0), (3, 1, 1)]
DTYPES = ["float32", "bfloat16"]
LAYOUTS = ["last", "first"]
SHAPE = (32, 64, 112, 112)
ALIGNMENT = 4096  # the bytes that XLA may add to its scratch space
SEGMENTS = [name for name in jaxpool.__all__ if name.startswith("segment")]
# The operators that may add floats in a scatter, as the manual's list of limits says.
MAY_SCATTER = {*SEGMENTS} - {"segment_max_pool", "segment_min_pool"}
MAY_SCATTER |= {"take_winners", "max_unpool, summed"}
MAY_SCATTER |= {"roi_align", "roi_pool", "multiscale_roi_align"}


def _pools(kind, layout, dtype, window):
    """Returns jaxpool's pool and stock JAX's, and the types of their input and output."""
    size, stride, pad = window
    case = Case("", SHAPE, size, stride, (pad, pad), dtype=dtype, channels_last=layout == "last")
    ours, theirs = functools.partial(case.pool, kind), functools.partial(case.stock_pool, kind)
    return ours, theirs, case.input, jax.eval_shape(ours, case.input)


def _training_costs(target, *case):
    *pools, x, y = _pools(*case)
    return *(cost(target, stock.with_gradient(pool), x, y) for pool in pools), y.size


def _name(window):
    return "k{} s{} p{}".format(*window)


def h100_budgets():
    columns = "Kernels", "Scatters", "Scratch bytes per output", "Inference kernels", "With indices"
    print_header("H100, ours / stock", "Pool", "Channels", "Dtype", "Window", *columns)
    for case in itertools.product(("max", "avg"), LAYOUTS, DTYPES, WINDOWS):
        ours, theirs, outputs = _training_costs("h100", *case)
        pool, _, x, _ = _pools(*case)
        kernels = [cost("h100", pool, x).kernels]
        if case[0] == "max":
            kernels.append(cost("h100", functools.partial(pool, return_indices=True), x).kernels)
            holds = ours.kernels <= 2 and ours.scratch_bytes <= outputs + ALIGNMENT
        else:
            holds = ours.kernels <= theirs.kernels and ours.scratch_bytes <= theirs.scratch_bytes
        print_row(
            *case[:3],
            _name(case[3]),
            f"{ours.kernels} / {theirs.kernels}",
            f"{ours.scatters} / {theirs.scatters}",
            f"{ours.scratch_bytes / outputs:.1f} / {theirs.scratch_bytes / outputs:.1f}",
            *kernels,
        )
        yield case, holds and not ours.scatters and max(kernels) == 1


def region_budgets():
    """Checks two cases that are hard on scratch: results larger than the maps, and one channel."""
    columns = "Scratch, in inputs and results", "Scatters that sum floats in inference"
    print_header("H100, value and gradient of 1,000 boxes", "Pool", "Map", "Channels", *columns)
    boxes = jax.ShapeDtypeStruct((1000, 5), "float32")
    maps = {"first": (2, 256, 50, 68), "last": (2, 50, 68, 1)}
    for (name, call), (layout, shape) in itertools.product(regions.CALLS.items(), maps.items()):
        pool = functools.partial(call, jaxpool, size=14, channels_last=layout == "last")
        x = jax.ShapeDtypeStruct(shape, "bfloat16")
        y, sums = jax.eval_shape(pool, x, boxes), cost("h100", pool, x, boxes).atomic_float_sums
        scratch = cost("h100", regions.with_gradient(pool), x, boxes, y).scratch_bytes
        scratch /= (x.size + y.size) * x.dtype.itemsize
        print_row(name, shape, layout, f"{scratch:.1f}", sums)
        yield (name, layout), scratch <= 8 and not sums


def segment_budgets():
    print_header("H100, value and gradient of 500,000 x 32 cells", "Pool", "Scratch, in inputs")
    x, ids = map(jax.ShapeDtypeStruct, [naive.EDGES, naive.EDGES[:1]], ["float32", "int32"])
    for name in SEGMENTS:
        pool = functools.partial(getattr(jaxpool, name), num_segments=naive.NODES, axis=0)
        step, y = regions.with_gradient(pool), jax.eval_shape(pool, x, ids)
        scratch = cost("h100", step, x, ids, y).scratch_bytes / (x.size * x.dtype.itemsize)
        print_row(f"`{name}`", f"{scratch:.1f}")
        yield name, scratch <= 4


def tpu_budgets():
    print_header("TPU v5e, max, channels last", "Dtype", "Window", "MB moved", "Stock", "Ratio")
    for dtype, window in itertools.product(DTYPES, WINDOWS):
        *costs, _ = _training_costs("tpu", "max", "last", dtype, window)
        ours, theirs = (each.bytes_moved / 1e6 for each in costs)
        print_row(dtype, _name(window), round(ours), round(theirs), f"{ours / theirs:.2f}")
        yield (dtype, window), ours <= 1.1 * theirs


def _unpool(x, axes):
    values, indices = jaxpool.max_pool(x, 3, 2, axes=axes, return_indices=True)
    return jaxpool.max_unpool(values, indices, output_size=x.shape[1:3], axes=axes)


def _weighted(name, axes, x):
    options = {"weights": x[..., :1], "min_count": 5, "empty_value": 1}
    return getattr(jaxpool, name)(x, 3, 2, 1, axes=axes, **options)


def _by_segments(name, x):
    return getattr(jaxpool, name)(x, x[..., 0, 0].astype(int), 5, axis=1)


def _operators(axes=(1, 2)):
    """Returns a call of each operator. The PyTorch and Flax functions only wrap these."""
    samples = np.float32([0.3, 0.6])
    bounded = functools.partial(jaxpool.max_pool, kernel_size=3, stride=2, padding=1, axes=axes)
    return {
        "max_pool": lambda x: jaxpool.max_pool(x, 3, 2, axes=axes, dilation=2, where=x > 0),
        "min_pool": lambda x: jaxpool.min_pool(x, 17, 1, "SAME", axes=axes),
        "sum_pool": lambda x: jaxpool.sum_pool(x, (19, 17), 1, "CAUSAL", axes=axes),
        "avg_pool": lambda x: jaxpool.avg_pool(x, 3, 2, axes=axes, ceil_mode=True, where=x > 0),
        "lp_pool": lambda x: jaxpool.lp_pool(x, 3, 2, axes=axes, p=3),
        "adaptive_avg_pool": lambda x: jaxpool.adaptive_avg_pool(x, (7, 40), axes=axes),
        "adaptive_max_pool": lambda x: jaxpool.adaptive_max_pool(x, (1, 7), axes=axes),
        "fractional_max_pool": lambda x: jaxpool.fractional_max_pool(
            x, 2, output_size=20, axes=axes, samples=samples
        ),
        "max_unpool": lambda x: _unpool(x, axes),
        "lp_pool, window larger than the input": lambda x: jaxpool.lp_pool(
            x, 200, 100, 150, axes=1, p=2
        ),
        **{
            f"max_pool, {boundary}": functools.partial(bounded, boundary=boundary)
            for boundary in ("reflect", ("wrap", "edge"))
        },
        "global_avg_pool": lambda x: jaxpool.global_avg_pool(x, axes=axes, where=x > 0),
        "global_max_pool": lambda x: jaxpool.global_max_pool(
            x, axes=axes, where=x > 0, empty_value=0
        ),
        "var_pool": lambda x: jaxpool.var_pool(x, 3, 1, 1, axes=axes, where=x > 0),
        "std_pool": lambda x: jaxpool.std_pool(x, (19, 2), 1, axes=axes),
        "median_pool": lambda x: jaxpool.median_pool(x, 3, 2, 1, axes=axes),
        "median_pool, long": lambda x: jaxpool.median_pool(x, 11, 1, axes=axes),
        "quantile_pool": lambda x: jaxpool.quantile_pool(x, (2, 15), 2, axes=axes, q=0.9),
        "logsumexp_pool": lambda x: jaxpool.logsumexp_pool(x, 3, 2, axes=axes),
        "gem_pool": lambda x: jaxpool.gem_pool(x, axes=axes, p=x[0, 0, 0]),
        "blur_pool": lambda x: jaxpool.blur_pool(x, axes=axes),
        "blur_pool, Gaussian": lambda x: jaxpool.blur_pool(x, (5, 41), axes=axes, sigma=4),
        "extract_windows": lambda x: jaxpool.extract_windows(
            x, (3, 20), (2, 1), 1, axes=axes, fill_value=1
        ),
        **{
            f"{name}, weighted": functools.partial(_weighted, name, axes)
            for name in ("sum_pool", "avg_pool", "std_pool")
        },
        **{name: functools.partial(_by_segments, name) for name in SEGMENTS},
        "take_winners": lambda x: jaxpool.take_winners(x, x.astype(int), axes=axes),
        "max_unpool, summed": lambda x: jaxpool.max_unpool(
            x, x.astype(int), output_size=9, axes=axes, repeated="sum"
        ),
        "roi_align": lambda x: jaxpool.roi_align(x, x[:, 0, :, :4], 7, where=x[:, 0, :, 4] > 0),
        "roi_pool": lambda x: jaxpool.roi_pool(x, x[0, 0, :, :5], 7),
        "multiscale_roi_align": lambda x: jaxpool.multiscale_roi_align(
            [x, x[..., ::2, ::2]], x[0, 0, :, :5], 7, (1, 0.5)
        ),
        "masked_fill": lambda x: jaxpool.masked_fill(x, x < 0, 0.5),
    }


def every_operator(target):
    print_header(
        "Every operator compiles with its gradient", "Operator", "Scatters that sum floats"
    )
    x = jax.ShapeDtypeStruct((8, 30, 30, 16), "float32")
    for name, operator in _operators().items():
        sums = cost(target, stock.with_gradient(operator), x, jax.eval_shape(operator, x))
        print_row(f"`{name}`", sums.atomic_float_sums)
        yield name, target == "tpu" or name in MAY_SCATTER or not sums.atomic_float_sums


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.budgets", description=__doc__)
    budgets = {
        "h100": [
            h100_budgets,
            region_budgets,
            segment_budgets,
            functools.partial(every_operator, "h100"),
        ],
        "h100-floors": [floor_budgets.loops_count, floor_budgets.main_pools, floor_budgets.others],
        "h100-stock": [floor_budgets.beside_stock, floor_budgets.networks],
        "tpu": [tpu_budgets, functools.partial(every_operator, "tpu")],
    }
    parser.add_argument("names", nargs="+", choices=budgets)
    tables = [table for name in parser.parse_args().names for table in budgets[name]]
    verdicts = [each for table in tables for each in table()]
    if broken := [case for case, holds in verdicts if not holds]:
        sys.exit(f"Over budget: {broken}")


if __name__ == "__main__":
    main()
