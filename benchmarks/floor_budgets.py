"""The budgets for floors on an H100. Each function prints a table, and yields its verdicts."""

import functools
import itertools
import statistics

import jax

import jaxpool
from benchmarks.cases import NETWORKS, Case, in_both_layouts
from benchmarks.floor import kernels, training_floor
from benchmarks.report import print_header, print_row

# Each pool, without its last two lengths, and the most copies in bfloat16 and in float32.
MAIN_POOLS = {
    Case("k2 s2", (128, 64), 2, 2): (1.15, 1.06),
    Case("k3 s2 p1", (128, 64), 3, 2, (1, 1)): (1.6, 1.06),
    Case("k3 s2", (128, 64), 3, 2): (1.6, 1.06),
    Case("k3 s1 p1", (128, 64), 3, 1, (1, 1)): (2.2, 1.15),
    Case("k5 s1 p2", (128, 64), 5, 1, (2, 2)): (4, 2.4),
}
LARGE_MAXIMA = {
    Case("k13 s1 p6", (128, 64), 13, 1, (6, 6)): (5.5, 3.2),
    Case("3-D k3 s2 p1", (8, 64, 16), 3, 2, (1, 1)): (2.5, 1.5),
}
_POOLS = [
    *(("max", *pair) for pair in (MAIN_POOLS | LARGE_MAXIMA).items()),
    *(("avg", *pair) for pair in MAIN_POOLS.items()),
]
# The greatest share of stock JAX's floor. The margin is for tables of a few bytes.
MOST_OF_STOCK = {"max": 2 / 3, "avg": 1.001}


def _even_and_odd(case):
    """Returns `case` in bfloat16, with images of an even and of an odd size, in both layouts."""
    case = case._replace(dtype="bfloat16")
    return in_both_layouts([case._replace(shape=(*case.shape, side, side)) for side in (112, 55)])


_COLUMNS = [f"{c.layout}, {c.shape[-1]}" for c in _even_and_odd(Case("", ()))]


def _floor(pool, case, kind):
    return training_floor(functools.partial(pool, case, kind), case.input)


def _ours_and_stock(case, kind):
    return _floor(Case.pool, case, kind), _floor(Case.stock_pool, case, kind)


def _shown(number):
    return f"{number:.2f}"


def loops_count():
    """Checks the measure itself: a sum issues at least one addition for each of its terms."""
    x = jax.ShapeDtypeStruct((128, 55 * 55, 64), "float32")
    found = kernels(lambda x: x.sum(1), x)
    yield "loops count", sum(32 * each.warps * each.instructions for each in found) > x.size


def main_pools():
    columns = "Pool", "Window", *_COLUMNS, "Budget", f"Float32, {_COLUMNS[-1]}", "Budget"
    print_header("H100 floors of the value and gradient in bfloat16, in copies", *columns)
    for kind, pool, (most, most_in_float32) in _POOLS:
        cases = _even_and_odd(pool)
        floors = [_floor(Case.pool, case, kind).copies for case in cases]
        # Float32 mostly waits for memory, so it is checked only where it takes most instructions.
        wide = _floor(Case.pool, cases[-1]._replace(dtype="float32"), kind).copies
        print_row(kind, pool.name, *map(_shown, [*floors, most, wide, most_in_float32]))
        yield (kind, pool.name), max(floors) <= most and wide <= most_in_float32


def beside_stock():
    """Prints the figures for the manual. They have no budget."""
    print_header("H100 floors in bfloat16, ours / stock", "Pool", "Window", *_COLUMNS)
    for kind, pool, _ in _POOLS:
        pairs = [_ours_and_stock(case, kind) for case in _even_and_odd(pool)]
        print_row(kind, pool.name, *(f"{a.copies:.2f} / {b.copies:.2f}" for a, b in pairs))
    return []


def _pool_and_unpool(x, axes):
    pair = jaxpool.max_pool(x, 2, axes=axes, return_indices=True)
    return jaxpool.max_unpool(*pair, output_size=[x.shape[axis] for axis in axes], axes=axes)


# Each call, and the most copies.
OTHERS = {
    "blur": (jaxpool.blur_pool, 3),
    "lp k2, p=2": (functools.partial(jaxpool.lp_pool, kernel_size=2, p=2), 3),
    "global GeM, p=3": (jaxpool.gem_pool, 3),
    "global std": (functools.partial(jaxpool.std_pool, kernel_size=None), 3),
    "max k2, then unpool": (_pool_and_unpool, 3.05),
}


def others():
    print_header("H100 floors of other pools in bfloat16, in copies", "Pool", *_COLUMNS, "Budget")
    for name, (pool, limit) in OTHERS.items():
        cases = _even_and_odd(Case(name, (128, 64)))
        floors = [training_floor(functools.partial(pool, axes=c.axes), c.input) for c in cases]
        print_row(name, *(_shown(each.copies) for each in floors), limit)
        yield name, max(each.copies for each in floors) <= limit


def networks():
    """Compares the pools of well-known networks with stock JAX's, with launches and without."""
    columns = "Pool", "Case", "Channels", "Copies", "Stock", "With launches", "Stock"
    print_header("H100 floors of the value and gradient in bfloat16", *columns)
    shares = {}
    for kind, case in itertools.product(MOST_OF_STOCK, in_both_layouts(NETWORKS)):
        ours, theirs = _ours_and_stock(case._replace(dtype="bfloat16"), kind)
        figures = ours.copies, theirs.copies, ours.with_launches, theirs.with_launches
        print_row(kind, case.name, case.layout, *map(_shown, figures))
        share = ours.copies / theirs.copies, ours.with_launches / theirs.with_launches
        shares.setdefault((kind, case.layout), []).append(share)
        yield (kind, case.name, case.layout), max(share) <= MOST_OF_STOCK[kind]
    columns = "Pool", "Channels", "Mean", "Worst", "Mean, with launches", "Worst, with launches"
    print_header("As a share of stock JAX's floor", *columns)
    for group, pairs in shares.items():
        summaries = statistics.geometric_mean, max
        figures = (summary(each) for each in zip(*pairs, strict=True) for summary in summaries)
        print_row(*group, *map(_shown, figures))
