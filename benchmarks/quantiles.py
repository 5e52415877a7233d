"""Times medians and quantiles against bottleneck, SciPy, scikit-image and torch."""

import functools
import itertools
import time

import bottleneck
import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
import skimage.filters.rank
import torch

import jaxpool
from benchmarks import stock
from benchmarks.pairs import LAYOUTS, drawn_input
from benchmarks.report import OURS, WITHOUT_NATIVE, Table, print_header, print_row, short
from benchmarks.timing import Call, compiled, time_each
from benchmarks.window_statistics import as_torch
from jaxpool._backends import routes

# Shapes are channels first.
SERIES, IMAGES = (1, 20, 20_000), (1, 2, 384, 384)
ROUTES = {OURS: None, WITHOUT_NATIVE: "cpu"}


def _median(axes, size, padding="SAME", **options):
    return functools.partial(
        jaxpool.median_pool, kernel_size=size, stride=1, padding=padding, axes=axes, **options
    )


def _on(route, function, *arrays):
    with routes.following(ROUTES[route]):
        return compiled(function, *arrays)


def _unfolded_median(x, size):
    padded = torch.nn.functional.pad(x, (size // 2,) * 4, "reflect")
    return padded.unfold(2, size, 1).unfold(3, size, 1).flatten(4).median(-1).values


def short_windows():
    table = Table("median, stride 1: inference", ["SciPy", "torch"])
    shapes = {"grey": (1, 1, 512, 512), "RGB": (2, 3, 200, 300), "features": (4, 32, 56, 56)}
    for layout, case, size in itertools.product(LAYOUTS, shapes, (3, 5)):
        x, axes = drawn_input(shapes[case], layout)
        filtered = functools.partial(
            scipy.ndimage.median_filter, np.array(x), size, mode="mirror", axes=axes
        )
        steps = {
            OURS: compiled(_median(axes, size, boundary="reflect"), x),
            "SciPy": Call(filtered),
            "torch": Call(functools.partial(_unfolded_median, as_torch(x, layout), size)),
        }
        np.testing.assert_array_equal(steps[OURS].run(), filtered())
        table.add(f"{size}x{size}, {case}", layout, time_each(steps, 5))
    table.summarize()


def _series(layout):
    x, axes = drawn_input(SERIES, layout)
    for size in (50, 251, 1000, 5000):
        peer = functools.partial(bottleneck.move_median, np.array(x), size, 1, axes[0])
        yield f"{size} taps", _median(axes, size, "CAUSAL"), x, peer


def _images(layout):
    x, axes = drawn_input(IMAGES, layout)
    options = {"mode": "mirror", "axes": axes}
    for size, percent in [(9, 50), (15, 90), (31, 50)]:
        peer = functools.partial(scipy.ndimage.percentile_filter, np.array(x), percent, size)
        q = size**2 * percent // 100 / (size**2 - 1)
        pool = functools.partial(jaxpool.quantile_pool, q=q, method="nearest", boundary="reflect")
        pool = functools.partial(pool, kernel_size=size, stride=1, padding="SAME", axes=axes)
        yield f"{size}x{size}, {percent}%", pool, x, functools.partial(peer, **options)


def _bytes(layout):
    x, axes = drawn_input(IMAGES, layout)
    x, channels = (x * 127).astype(np.uint8), 3 if layout == "last" else 1
    planes = np.moveaxis(np.array(x[0]), channels - 1, 0).copy()

    def peer(size):
        filtered = [skimage.filters.rank.median(each, np.ones((size, size))) for each in planes]
        return np.stack(filtered, channels - 1)[None]

    for size in (9, 15, 31):
        pool = functools.partial(jaxpool.quantile_pool, q=0.5, method="higher", axes=axes)
        pool = functools.partial(pool, kernel_size=size, stride=1, padding="SAME")
        yield f"{size}x{size}", pool, x, functools.partial(peer, size)


def _against_peers():
    for title, peer, cases in [
        ("rolling median", "bottleneck", _series),
        ("percentile filter", "SciPy", _images),
        ("median filter of uint8", "scikit-image", _bytes),
    ]:
        table = Table(f"{title}: inference", [peer, WITHOUT_NATIVE])
        for layout in LAYOUTS:
            for name, pool, x, theirs in cases(layout):
                steps, expected = {route: _on(route, pool, x) for route in ROUTES}, theirs()
                for step in steps.values():
                    np.testing.assert_allclose(step.run(), expected, 1e-6)
                table.add(name, layout, time_each(steps | {peer: Call(theirs)}))
        table.summarize()
        table.summarize_one(peer, peer, WITHOUT_NATIVE)


def _steps_in_size():
    print_header("A median's time, over that with the window before", "Window", "ms", "Ratio")
    for shape, sizes in [(SERIES, [48, 49, 50, 51]), (IMAGES, [3, 5, 7, 9, 11, 13])]:
        x, axes = drawn_input(shape, "first")
        times = time_each({size: compiled(_median(axes, size, 0), x) for size in sizes})
        for before, size in itertools.pairwise(sizes):
            name = "x".join([str(size)] * len(axes))
            print_row(name, short(1e3 * times[size]), short(times[size] / times[before]))


def _masks_and_gradients():
    ratios = "With NaN gaps", "With the gradient"
    columns = "Route", "Window", "ms", *ratios, "Scratch, in inputs", "Compiling, s"
    print_header("A median's time with more, and its costs with the gradient", *columns)
    short_ones = [(OURS, (IMAGES, size)) for size in (3, 7)]
    long_ones = [(SERIES, 50), (SERIES, 5000), (IMAGES, 9), (IMAGES, 31)]
    for route, (shape, size) in [*short_ones, *itertools.product(ROUTES, long_ones)]:
        x, axes = drawn_input(shape, "first")
        pool, gappy = _median(axes, size), jnp.where(x < 0.3, np.nan, x)
        with routes.following(ROUTES[route]):
            start = time.perf_counter()
            step = jax.jit(stock.with_gradient(pool)).lower(x, x).compile()
            seconds = time.perf_counter() - start
        calls = (
            _on(route, lambda x, pool=pool: pool(x, where=x == x), gappy),
            Call(functools.partial(step, x, x)),
        )
        times = time_each({"plain": _on(route, pool, x)} | dict(zip(ratios, calls, strict=True)))
        figures = [1e3 * times["plain"], *(times[each] / times["plain"] for each in ratios)]
        figures += [step.memory_analysis().temp_size_in_bytes / x.nbytes, seconds]
        print_row(route, "x".join([str(size)] * len(axes)), *map(short, figures))


def _growth():
    lengths = 20_000, 200_000, 2_000_000
    print_header("A median's time for ten times the input", "Route", "Window", *lengths[1:])
    for route, kind in itertools.product(ROUTES, ["251 taps", "global", "expanding"]):
        steps = {}
        for length in lengths:
            window = {"251 taps": (251,), "global": (None, 0), "expanding": (length, "CAUSAL")}
            x, axes = drawn_input((1, 2, length), "first")
            steps[length] = _on(route, _median(axes, *window[kind]), x)
        times = time_each(steps)
        print_row(
            route, kind, *(short(times[b] / times[a]) for a, b in itertools.pairwise(lengths))
        )


def long_windows():
    _against_peers()
    _steps_in_size()
    _masks_and_gradients()
    _growth()
