"""Measures how costs grow with the window and the input, and what compiling and calling cost."""

import functools
import itertools
import time

import jax
import jax.numpy as jnp

import jaxpool
from benchmarks import stock
from benchmarks.cases import CAUSAL, NETWORKS, RESNET, UNUSUAL, in_both_layouts
from benchmarks.jax_calls import make_input
from benchmarks.report import print_header, print_row, short
from benchmarks.stock import with_gradient
from benchmarks.timing import Call, time_each


def _step(case, kind):
    """Returns a training step, its bytes of memory, and its best of three times to compile."""
    x = make_input(case)
    pool = functools.partial(case.pool, kind)
    arrays = x, jnp.ones_like(pool(x))
    seconds = []
    for _ in range(3):
        jax.clear_caches()
        start = time.perf_counter()
        step = jax.jit(with_gradient(pool)).lower(*arrays).compile()
        seconds.append(time.perf_counter() - start)
    use = step.memory_analysis()
    memory = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
    return Call(lambda: step(*arrays)), memory, min(seconds)


def _growth(kind, small, large):
    """Returns the run time, memory and compile time of `large`, over those of `small`."""
    (first, *costs), (second, *larger_costs) = _step(small, kind), _step(large, kind)
    seconds = time_each({"small": first, "large": second})
    ratios = [after / before for before, after in zip(costs, larger_costs, strict=True)]
    return map(short, [seconds["large"] / seconds["small"], *ratios])


def growth():
    columns = "Change", "Pool", "Channels", "Run time", "Memory", "Compile time"
    print_header("Growth of value and gradient", *columns)
    for kind in ("max", "avg"):
        for case in in_both_layouts([CAUSAL]):
            pair = [case._replace(size=size, padding=(size - 1, 0)) for size in (32, 2048)]
            print_row("causal window, 32 to 2,048", kind, case.layout, *_growth(kind, *pair))
        for case in in_both_layouts([RESNET]):
            pair = [case._replace(shape=(batch, *case.shape[1:])) for batch in (24, 240)]
            print_row(f"{case.name}, batch 24 to 240", kind, case.layout, *_growth(kind, *pair))


def compiling():
    print_header("Tracing and compiling, with the gradient", "Pool", "Median, s", "Slowest, s")
    cases = NETWORKS[::3] + UNUSUAL
    for kind in ("max", "avg"):
        seconds = sorted((_step(case, kind)[2], case.name) for case in in_both_layouts(cases))
        (median, _), (slowest, name) = seconds[len(seconds) // 2], seconds[-1]
        print_row(kind, short(median), f"{short(slowest)} ({name})")


def _seconds_to_lower(function, x):
    """Returns the best of seven times."""
    seconds = []
    for _ in range(7):
        jax.clear_caches()
        start = time.perf_counter()
        jax.jit(function).lower(x)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def tracing():
    columns = "Window", "Pool", "Channels", "Lines of jaxpr", "Milliseconds", "Times stock JAX"
    print_header("Tracing and lowering, with the gradient", *columns)
    windows = [(2, 2, 0), (3, 2, 1), (3, 1, 1), (5, 1, 2), (7, 2, 3), (13, 1, 6), (31, 1, 15)]
    layouts = {"last": (1, 2), "first": (2, 3)}
    x = jax.ShapeDtypeStruct((8, 56, 56, 56), "float32")
    for (size, stride, pad), kind, layout in itertools.product(windows, ("max", "avg"), layouts):
        options = {"stride": stride, "axes": layouts[layout]}
        pools = (
            functools.partial(getattr(jaxpool, f"{kind}_pool"), kernel_size=size, padding=pad),
            functools.partial(stock.pool, kind, size=size, padding=(pad, pad)),
        )
        ours, theirs = (_summed(functools.partial(pool, **options)) for pool in pools)
        lines = len(str(jax.make_jaxpr(ours)(x)).splitlines())
        seconds = _seconds_to_lower(ours, x)
        figures = seconds * 1e3, seconds / _seconds_to_lower(theirs, x)
        print_row(f"k{size} s{stride} p{pad}", kind, layout, lines, *map(short, figures))


def _summed(pool):
    return jax.value_and_grad(lambda x: pool(x).sum())


def eager():
    print_header("A repeated eager call on 1x2x4x4", "Call", "Microseconds", "Times a bare `jit`")
    x = jnp.ones((1, 2, 4, 4))
    calls = {
        "max_pool": lambda x: jaxpool.max_pool(x, 2, axes=(2, 3)),
        "max_pool2d": lambda x: jaxpool.max_pool2d(x, 3, 2, 1),
        "avg_pool2d": lambda x: jaxpool.avg_pool2d(x, 2),
        "adaptive_avg_pool2d": lambda x: jaxpool.adaptive_avg_pool2d(x, 3),
    }
    for name, call in calls.items():
        forms = {"eager": call, "bare": jax.jit(call)}
        seconds = time_each({form: Call(functools.partial(f, x)) for form, f in forms.items()})
        ratio = seconds["eager"] / seconds["bare"]
        print_row(f"`{name}`", short(seconds["eager"] * 1e6), short(ratio))
