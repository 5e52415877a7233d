"""The pools that users write by hand, beside jaxpool's: statistics, boundaries and segments."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
import torch
from jax import lax

import jaxpool
from benchmarks import formulas, stock
from benchmarks.report import OURS, Table, print_header, print_row, short
from benchmarks.timing import Contestant, compiled, race

BY_HAND = "by hand"
LAYOUTS = "last", "first"
# Shapes are channels first. Each window is a size, a stride and a padding.
WINDOWS = {
    "k3 s1": ((8, 32, 56, 56), 3, 1, 1),
    "k3 s2": ((8, 64, 56, 56), 3, 2, 1),
    "k2 s2": ((16, 48, 40, 40), 2, 2, 0),
    "k7 s1, RGB": ((2, 3, 200, 300), 7, 1, 3),
    "k32 s1, 1-D": ((8, 24, 4000), 32, 1, 0),
    "global": ((32, 512, 10, 10), 10, 10, 0),
}


def _input(shape, layout):
    x = jax.random.uniform(jax.random.key(0), shape, minval=0.1, maxval=2)
    axes = tuple(range(2, len(shape)))
    return (jnp.moveaxis(x, 1, -1), tuple(a - 1 for a in axes)) if layout == "last" else (x, axes)


def _scratch(function, *arrays):
    """In inputs."""
    memory = jax.jit(function).lower(*arrays).compile().memory_analysis()
    return memory.temp_size_in_bytes / arrays[0].nbytes


def _steps(pools, x, *parameters, gradient=True):
    """Checks that they agree."""

    def step(pool, x, cotangent, *parameters):
        y, pullback = jax.vjp(pool, x, *parameters)
        return y, *pullback(cotangent)

    y = jax.eval_shape(pools[OURS], x, *parameters)
    arrays = (x, jnp.ones(y.shape), *parameters) if gradient else (x, *parameters)
    functions = {k: functools.partial(step, p) if gradient else p for k, p in pools.items()}
    steps = {name: compiled(function, *arrays) for name, function in functions.items()}
    for each in steps.values():
        values = [jax.tree.leaves(contestant.run())[0] for contestant in (each, steps[OURS])]
        np.testing.assert_allclose(*values, 1e-3, 1e-2)
    return steps, _scratch(functions[OURS], *arrays)


def _as_torch(x, layout):
    tensor = torch.from_numpy(np.array(x))
    return tensor.movedim(-1, 1) if layout == "last" else tensor


def _torch_lp(x, layout, p, size, stride, pad):
    leaf, rank = _as_torch(x, layout).requires_grad_(), x.ndim - 2
    pool = getattr(torch.nn.functional, f"lp_pool{rank}d")

    def run():
        y = pool(torch.nn.functional.pad(leaf, (pad, pad) * rank) if pad else leaf, p, size, stride)
        return torch.autograd.grad(y, leaf, torch.ones_like(y))

    return Contestant(run, lambda _: None)


STATISTICS = {
    "lp, p=2": ("lp_pool", {"p": 2}),
    "lp, p=1.5": ("lp_pool", {"p": 1.5}),
    "GeM, p=3": ("gem_pool", {"p": 3}),
    "GeM, learned p": ("gem_pool", {}),
    "variance": ("var_pool", {}),
    "standard deviation": ("std_pool", {}),
    "log-sum-exp": ("logsumexp_pool", {}),
}


def _statistic(library, name, window, axes, options, x, *p):
    return getattr(library, name)(
        x, *window, axes=axes, **options, **dict(zip("p", p, strict=False))
    )


def statistics(kinds=STATISTICS, windows=WINDOWS):
    for title in kinds:
        (name, options), scratch = STATISTICS[title], {}
        table = Table(f"{title}: value and gradient", [BY_HAND, *["torch"] * (name == "lp_pool")])
        for layout, case in itertools.product(LAYOUTS, windows):
            shape, *window = WINDOWS[case]
            x, axes = _input(shape, layout)
            pools = {
                label: functools.partial(_statistic, library, name, window, axes, options)
                for label, library in [(OURS, jaxpool), (BY_HAND, formulas)]
            }
            learned = [jnp.float32(3)] * ("learned" in title)
            steps, scratch[f"{case}, {layout}"] = _steps(pools, x, *learned)
            if name == "lp_pool":
                steps["torch"] = _torch_lp(x, layout, options["p"], *window)
            table.add(case, layout, race(steps))
        table.summarize()
        # DBG
        print("#", [round(v, 2) for v in scratch.values()])
        worst = max(scratch, key=scratch.get)
        print(f"\nThe most scratch is {scratch[worst]:.2f} inputs, for {worst}.")


def long_windows():
    columns = "Pool", "Channels", "k32, ms", "k2048 over k32", "With the gradient"
    print_header("Stride 1, on 32,768 cells", *columns)
    for name, layout in itertools.product(("var_pool", "logsumexp_pool"), LAYOUTS):
        x, axes = _input((2, 16, 32768), layout)
        pool, times = functools.partial(getattr(jaxpool, name), axes=axes), []
        for gradient in (False, True):
            pools = {k: functools.partial(pool, kernel_size=k, stride=1) for k in (32, 2048)}
            steps = {k: _steps({OURS: pools[k]}, x, gradient=gradient)[0][OURS] for k in pools}
            times.append(race(steps))
        ratios = (short(each[2048] / each[32]) for each in times)
        print_row(f"`{name}`", layout, short(1e3 * times[0][32]), *ratios)
    print_header("Scratch of a median, in inputs", "Shape", "Window", "Values", "With the gradient")
    long = [((1, 1, 20000), k) for k in (49, 65, 2048, 19000)] + [((2, 3, 128, 128), 31)]
    for shape, size in long:
        x, axes = _input(shape, "first")
        pool = functools.partial(jaxpool.median_pool, kernel_size=size, stride=1, axes=axes)
        y = jax.eval_shape(pool, x)
        print_row(
            shape, size, *map(short, [_scratch(pool, x), _scratch(stock.with_gradient(pool), x, y)])
        )


def _unfolded_median(x, size):
    padded = torch.nn.functional.pad(x, (size // 2,) * 4, "reflect")
    return padded.unfold(2, size, 1).unfold(3, size, 1).flatten(4).median(-1).values


def medians():
    table = Table("median, stride 1: inference", ["SciPy", "torch"])
    shapes = {"grey": (1, 1, 512, 512), "RGB": (2, 3, 200, 300), "features": (4, 32, 56, 56)}
    for layout, case, size in itertools.product(LAYOUTS, shapes, (3, 5)):
        x, axes = _input(shapes[case], layout)
        options = {"stride": 1, "padding": "SAME", "axes": axes, "boundary": "reflect"}
        filtered = functools.partial(
            scipy.ndimage.median_filter, np.array(x), size, mode="mirror", axes=axes
        )
        steps = {
            OURS: compiled(functools.partial(jaxpool.median_pool, kernel_size=size, **options), x),
            "SciPy": Contestant(filtered),
            "torch": Contestant(functools.partial(_unfolded_median, _as_torch(x, layout), size)),
        }
        np.testing.assert_array_equal(steps[OURS].run(), filtered())
        table.add(f"{size}x{size}, {case}", layout, race(steps, 5))
    table.summarize()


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
            x, axes = _input(shape, layout)
            table.add(name, layout, race(_steps(pools(axes, *options), x, gradient=gradient)[0]))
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
