"""Times boundaries, blur and segments against the JAX code that users would write for them."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxpool
from benchmarks.pairs import BY_HAND, LAYOUTS, checked_steps, drawn_input
from benchmarks.report import OURS, Table
from benchmarks.timing import time_each


def _padded(x, axes, ends, mode):
    return jnp.pad(x, [ends if axis in axes else (0, 0) for axis in range(x.ndim)], mode)


def _boundary_pools(axes, name, size, stride, mode):
    pool = functools.partial(getattr(jaxpool, name), kernel_size=size, stride=stride, axes=axes)
    return {
        OURS: functools.partial(pool, padding=size // 2, boundary=mode),
        BY_HAND: lambda x: pool(_padded(x, axes, (size // 2,) * 2, mode)),
    }


def _blur_pools(axes, size, stride):
    def convolved(x):
        row = np.float32([math.comb(size - 1, tap) / 2 ** (size - 1) for tap in range(size)])
        layout, channels = ("NHWC", x.shape[3]) if axes == (1, 2) else ("NCHW", x.shape[1])
        return lax.conv_general_dilated(
            _padded(x, axes, ((size - 1) // 2, size // 2), "reflect"),
            np.tile(np.outer(row, row)[..., None, None], channels),
            (stride, stride),
            "VALID",
            dimension_numbers=(layout, "HWIO", layout),
            feature_group_count=channels,
        )

    return {OURS: lambda x: jaxpool.blur_pool(x, size, stride, axes=axes), BY_HAND: convolved}


def _segment_pools(axes, kind, count, is_sorted):
    def ids(x):
        drawn = np.random.default_rng(0).integers(count, size=x.shape[axes[0]], dtype=np.int32)
        return np.sort(drawn) if is_sorted else drawn

    def by_hand(x, ids):
        if kind == "max":
            return jax.ops.segment_max(x, ids, count)
        cells = jax.ops.segment_sum(jnp.ones((len(ids), 1)), ids, count)
        return jax.ops.segment_sum(x, ids, count) / jnp.maximum(cells, 1)

    def theirs(x):
        cells = jnp.moveaxis(x[0], axes[0] - 1, 0)
        return jnp.moveaxis(by_hand(cells, lax.optimization_barrier(ids(x))), 0, axes[0] - 1)[None]

    def ours(x):
        pool = getattr(jaxpool, f"segment_{kind}_pool")
        return pool(x, lax.optimization_barrier(ids(x)), count, axis=axes[0])

    return {OURS: ours, BY_HAND: theirs}


def _both_ways(title, pools, cases):
    for job, gradient in [("inference", False), ("value and gradient", True)]:
        table = Table(f"{title}: {job}", [BY_HAND])
        for layout, (name, (shape, *options)) in itertools.product(LAYOUTS, cases.items()):
            x, axes = drawn_input(shape, layout)
            table.add(
                name,
                layout,
                time_each(checked_steps(pools(axes, *options), x, gradient=gradient)[0]),
            )
        table.summarize()


def boundaries():
    cases = {
        "max k3 s1, wrap": ((8, 32, 56, 56), "max_pool", 3, 1, "wrap"),
        "max k3 s2, reflect": ((8, 64, 56, 56), "max_pool", 3, 2, "reflect"),
        "avg k5 s1, edge": ((2, 3, 300, 400), "avg_pool", 5, 1, "edge"),
        "avg k3 s2, symmetric": ((8, 64, 56, 56), "avg_pool", 3, 2, "symmetric"),
        "min k3 s1, constant, 3-D": ((1, 8, 48, 48, 48), "min_pool", 3, 1, "constant"),
        "sum k31 s1, wrap, 1-D": ((8, 24, 4000), "sum_pool", 31, 1, "wrap"),
    }
    _both_ways("a boundary, against jnp.pad and the pool", _boundary_pools, cases)


def blurs():
    cases = {
        "k3 s2": ((8, 64, 56, 56), 3, 2),
        "k4 s2": ((8, 128, 28, 28), 4, 2),
        "k5 s2, RGB": ((4, 3, 224, 224), 5, 2),
        "k3 s1": ((8, 32, 56, 56), 3, 1),
        "k7 s1, grey": ((2, 1, 400, 400), 7, 1),
    }
    _both_ways("blur, against a depthwise convolution", _blur_pools, cases)


def segments():
    sizes = {
        "packed text": ((1, 256, 8192), 64, True),
        "graphs": ((1, 32, 50000), 2000, False),
        "superpixels": ((1, 3, 200000), 500, False),
    }
    cases = {
        f"{kind}, {name}": (shape, kind, *options)
        for kind in ("avg", "max")
        for name, (shape, *options) in sizes.items()
    }
    _both_ways("segments, against jax.ops", _segment_pools, cases)
