"""The budgets for floors on an H100. Each function prints a table, and yields its verdicts."""

import functools
import itertools
import statistics

import jax

import jaxpool
from benchmarks.cases import NETWORKS, Case, in_both_layouts
from benchmarks.floor import kernels, training_floor
from benchmarks.report import print_header, print_row

# By window size, stride and padding: the most copies in bfloat16, and in float32.
MAIN_POOLS = {
    (2, 2, 0): (1.15, 1.06),
    (3, 2, 1): (1.6, 1.06),
    (3, 2, 0): (1.6, 1.06),
    (3, 1, 1): (2.2, 1.15),
    (5, 1, 2): (4, 2.3),
}
# The greatest share of stock JAX's floor. The margin is for tables of a few bytes.
MOST_OF_STOCK = {"max": 2 / 3, "avg": 1.001}


def _even_and_odd(case):
    """Returns `case` with images of an even and of an odd size, each in both layouts."""
    return in_both_layouts([case._replace(shape=(*case.shape, side, side)) for side in (112, 55)])


_COLUMNS = [f"{c.layout}, {c.shape[-1]}" for c in _even_and_odd(Case("", ()))]


def _floor(pool, case, kind):
    return training_floor(functools.partial(pool, case, kind), case.input)


def loops_count():
    """Checks the measure itself: a sum issues at least one addition for each of its terms."""
    x = jax.ShapeDtypeStruct((128, 55 * 55, 64), "float32")
    found = kernels(lambda x: x.sum(1), x)
    yield "loops count", sum(32 * each.warps * each.instructions for each in found) > x.size


def main_pools():
    columns = "Pool", "Window", "Dtype", *_COLUMNS, "Budget"
    print_header("H100 floors of the value and gradient, in copies", *columns)
    for kind, ((size, stride, pad), limits) in itertools.product(MOST_OF_STOCK, MAIN_POOLS.items()):
        for dtype, limit in zip(("bfloat16", "float32"), limits, strict=True):
            name = f"k{size} s{stride} p{pad}"
            cases = _even_and_odd(Case(name, (128, 64), size, stride, (pad, pad), dtype=dtype))
            # Float32 waits for memory, so it is checked only where it takes most instructions.
            checked = cases if dtype == "bfloat16" else cases[-1:]
            floors = {case: _floor(Case.pool, case, kind).copies for case in checked}
            cells = (f"{floors[case]:.2f}" if case in floors else "" for case in cases)
            print_row(kind, name, dtype, *cells, limit)
            yield (kind, name, dtype), max(floors.values()) <= limit


def _pool_and_unpool(x, axes):
    pair = jaxpool.max_pool(x, 2, axes=axes, return_indices=True)
    return jaxpool.max_unpool(*pair, output_size=[x.shape[axis] for axis in axes], axes=axes)


def _max_pool(size, stride):
    return functools.partial(jaxpool.max_pool, kernel_size=size, stride=stride, padding=size // 2)


# Each call, the lengths of its input before the last two pooled axes, and the most copies.
OTHERS = {
    "blur": (jaxpool.blur_pool, (128, 64), 3),
    "lp k2, p=2": (functools.partial(jaxpool.lp_pool, kernel_size=2, p=2), (128, 64), 3),
    "global GeM, p=3": (jaxpool.gem_pool, (128, 64), 3),
    "global std": (functools.partial(jaxpool.std_pool, kernel_size=None), (128, 64), 3),
    "max k2, then unpool": (_pool_and_unpool, (128, 64), 3.05),
    "3-D max k3 s2 p1": (_max_pool(3, 2), (8, 64, 16), 2.5),
    "max k13 s1 p6": (_max_pool(13, 1), (128, 64), 5.5),
}


def others():
    print_header("H100 floors of other pools in bfloat16, in copies", "Pool", *_COLUMNS, "Budget")
    for name, (pool, shape, limit) in OTHERS.items():
        cases = _even_and_odd(Case(name, shape, dtype="bfloat16"))
        floors = [training_floor(functools.partial(pool, axes=c.axes), c.input) for c in cases]
        print_row(name, *(f"{each.copies:.2f}" for each in floors), limit)
        yield name, max(each.copies for each in floors) <= limit


def networks():
    """Compares the pools of well-known networks with stock JAX's, with launches and without."""
    columns = "Pool", "Case", "Channels", "Copies", "Stock", "With launches", "Stock"
    print_header("H100 floors of the value and gradient in bfloat16", *columns)
    shares = {}
    for kind, case in itertools.product(MOST_OF_STOCK, in_both_layouts(NETWORKS)):
        case = case._replace(dtype="bfloat16")
        ours, theirs = (_floor(pool, case, kind) for pool in (Case.pool, Case.stock_pool))
        figures = ours.copies, theirs.copies, ours.with_launches, theirs.with_launches
        print_row(kind, case.name, case.layout, *(f"{each:.2f}" for each in figures))
        share = ours.copies / theirs.copies, ours.with_launches / theirs.with_launches
        shares.setdefault((kind, case.layout), []).append(share)
        yield (kind, case.name, case.layout), max(share) <= MOST_OF_STOCK[kind]
    columns = "Pool", "Channels", "Mean", "Worst", "Mean, with launches", "Worst, with launches"
    print_header("As a share of stock JAX's floor", *columns)
    for group, pairs in shares.items():
        summaries = statistics.geometric_mean, max
        figures = (summary(each) for each in zip(*pairs, strict=True) for summary in summaries)
        print_row(*group, *(f"{each:.2f}" for each in figures))
