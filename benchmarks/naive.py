"""Times segments, weights and `extract_windows` against their naive forms in JAX.

Each is timed for its value and its gradient, which includes that of any weights. The naive forms
take two passes for a variance, and no gradient through the maximum that keeps `exp` in range.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxpool
from benchmarks.pairs import BY_HAND, LAYOUTS, checked_steps, drawn_input
from benchmarks.report import OURS, Table, print_header, print_row, short
from benchmarks.timing import time_each

EDGES, NODES, FRAMES = (500_000, 32), 50_000, (32, 300, 1536)


def _formulas(total, spread):
    """Returns each naive pool by name, given a sum of groups and a broadcast back to cells."""

    def weighted(x, w=None):
        return total(x if w is None else w * x)

    def mean(x, w=None):
        weights = total(jnp.ones_like(x[..., :1]) if w is None else w)
        return weighted(x, w) / jnp.where(weights > 0, weights, 1)

    def variance(x, w=None):
        return mean((x - spread(mean(x, w))) ** 2, w)

    return {
        "sum": weighted,
        "avg": mean,
        "var": variance,
        "std": lambda x, w=None: jnp.sqrt(jnp.maximum(variance(x, w), 1e-12)),
    }


def _by_segments(kind, ids, count, x, *weights):
    total = functools.partial(jax.ops.segment_sum, segment_ids=ids, num_segments=count)
    if kind == "min":
        return jax.ops.segment_min(x, ids, count)
    if kind not in ("logsumexp", "softmax"):
        return _formulas(total, lambda y: y[ids])[kind](x, *weights)
    peaks = jax.ops.segment_max(lax.stop_gradient(x), ids, count)
    terms = jnp.exp(x - peaks[ids])
    return terms / total(terms)[ids] if kind == "softmax" else peaks + jnp.log(total(terms))


def _segment_pools(kind, ids, count):
    name = "segment_softmax" if kind == "softmax" else f"segment_{kind}_pool"

    def ours(x, *weights):
        options = {"weights": weights[0]} if weights else {}
        return getattr(jaxpool, name)(x, lax.optimization_barrier(ids), count, axis=0, **options)

    def theirs(x, *weights):
        return _by_segments(kind, lax.optimization_barrier(ids), count, x, *weights)

    return {OURS: ours, BY_HAND: theirs}


def _frame_pools(kind):
    pool = getattr(jaxpool, f"{kind}_pool")
    return {
        OURS: lambda x, w: pool(x, None, axes=1, weights=w),
        BY_HAND: _formulas(lambda x: x.sum(1, keepdims=True), lambda y: y)[kind],
    }


def _row(name, pools, x, *weights):
    steps, scratch = checked_steps(pools, x, *weights)
    seconds = time_each(steps)
    ratio = seconds[OURS] / seconds[BY_HAND]
    print_row(name, short(1e3 * seconds[OURS]), short(ratio), short(scratch))


def segments_and_weights():
    columns = "Case", f"{OURS}, ms", "Time over the naive form's", "Scratch, in inputs"
    rng, linear = np.random.default_rng(0), ("sum", "avg", "var", "std")

    def uniform(*shape):
        return jnp.asarray(rng.uniform(0.1, 2, shape), "float32")

    graphs = {
        "evenly": rng.integers(NODES, size=EDGES[0]),
        "with hubs": (NODES * rng.random(EDGES[0]) ** 3).astype(int),
    }
    for title, ids in graphs.items():
        print_header(f"{EDGES[0]} edges into {NODES} nodes, {title}", *columns)
        x, ids = uniform(*EDGES), jnp.asarray(ids, "int32")
        for kind in ("sum", "min", "var", "std", "logsumexp", "softmax"):
            _row(kind, _segment_pools(kind, ids, NODES), x)
        for kind in linear:
            _row(f"weighted {kind}", _segment_pools(kind, ids, NODES), x, uniform(EDGES[0], 1))
    print_header(f"Frames of shape {FRAMES}, pooled over time", *columns)
    shapes = {"frame": (*FRAMES[:2], 1), "element": FRAMES}
    for (each, shape), kind in itertools.product(shapes.items(), linear):
        pools = _frame_pools(kind)
        _row(f"{kind}, a weight for each {each}", pools, uniform(*FRAMES), uniform(*shape))


def _window_pools(axes, size, stride, pad):
    def patches(x):
        letters = "HWD"[: len(axes)]
        layout = f"N{letters}C" if axes[0] == 1 else f"NC{letters}"
        window = [size] * len(axes), [stride] * len(axes), [(pad, pad)] * len(axes)
        numbers = layout, f"OI{letters}", layout
        y = lax.conv_general_dilated_patches(x, *window, dimension_numbers=numbers)
        channels = layout.index("C")
        y = y.reshape(*y.shape[:channels], -1, *window[0], *y.shape[channels + 1 :])
        return jnp.moveaxis(y, range(channels + 1, channels + 1 + len(axes)), range(-len(axes), 0))

    ours = functools.partial(jaxpool.extract_windows, kernel_size=size, stride=stride, padding=pad)
    return {OURS: functools.partial(ours, axes=axes), BY_HAND: patches}


def windows():
    cases = {
        "k3 s1 p1": ((8, 32, 56, 56), 3, 1, 1),
        "k3 s2 p1": ((8, 64, 56, 56), 3, 2, 1),
        "k2 s2": ((8, 64, 56, 56), 2, 2, 0),
        "k7 s1 p3, grey": ((2, 1, 256, 256), 7, 1, 3),
        "k8 s8, RGB": ((8, 3, 128, 128), 8, 8, 0),
        "k3 s1 p1, 3-D": ((1, 4, 32, 32, 32), 3, 1, 1),
        "k100 s1, 1-D": ((8, 4, 2000), 100, 1, 0),
        "k400 s160, audio": ((16, 1, 48000), 400, 160, 0),
    }
    table = Table(
        "extract_windows, against conv_general_dilated_patches: value and gradient", [BY_HAND]
    )
    for layout, (name, (shape, *window)) in itertools.product(LAYOUTS, cases.items()):
        x, axes = drawn_input(shape, layout)
        table.add(name, layout, time_each(checked_steps(_window_pools(axes, *window), x)[0]))
    table.summarize()
