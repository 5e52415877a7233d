"""Times XLA's route on a CPU without each of its choices of speed, to show what each is worth.

A row undoes one choice, and draws random pools until it has enough whose program that changes.
"""

import argparse
import dataclasses
import functools
import random
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

import jaxpool
from benchmarks import chains, regions
from benchmarks.report import print_header, print_row, short
from benchmarks.stock import with_gradient
from benchmarks.timing import Call, time_each
from jaxpool._backends import routes
from jaxpool._backends.xla import cpu
from jaxpool._backends.xla.cpu import CpuTuning
from jaxpool._backends.xla.gathering import Gathering
from jaxpool._backends.xla.regions.tuning import CpuRegionTuning

_CELLS = 1_500_000  # in an input, roughly
_DRAWS_PER_POOL = 20  # after so many for each pool that it wants, a row gives up
_VALUES = "max values", "avg values"
_GRADIENTS = "max gradient", "max gradient", "avg gradient"
_SEARCHES = "max gradient", "max indices"
_ANY = *_VALUES, *_GRADIENTS, "max indices"


def _input(rng, ranks, dtypes=("float32",)):
    """Returns a random array in either layout, and its spatial axes."""
    rank, channels = rng.choice(ranks), rng.choice([16, 24, 48, 96])
    side = rng.randint(*{1: (300, 3000), 2: (15, 90), 3: (10, 26)}[rank])
    batch = max(1, _CELLS // (channels * side**rank))
    is_last = rng.random() < 0.5
    shape = (batch, *[side] * rank, channels) if is_last else (batch, channels, *[side] * rank)
    return _normal(shape, rng.choice(dtypes)), tuple(range(2 - is_last, 2 - is_last + rank))


def _normal(shape, dtype="float32"):
    cells = np.random.default_rng(0).standard_normal(shape, np.float32)
    return jax.device_put(cells.astype(dtype))


def _case(description, pool, x, has_gradient):
    """Returns a description, the function to time, and its arguments, as every draw does."""
    description = f"{description}, {x.dtype} {x.shape}"
    if not has_gradient:
        return description, pool, (x,)
    y = jax.eval_shape(pool, x)
    return description, with_gradient(pool), (x, _normal(y.shape, y.dtype))


def _pools(
    *jobs,
    ranks=(1, 2, 2, 2, 3),
    dtypes=("float32",) * 4 + ("bfloat16",),
    sizes=(2, 3, 3, 4, 5, 7, 9),
    bins=None,
):
    """Returns a function that draws a pool for one of `jobs`. With `bins` it is adaptive."""

    def draw(rng):
        (kind, mode), (x, axes) = rng.choice(jobs).split(), _input(rng, ranks, dtypes)
        size = rng.choice(sizes)
        window = size, rng.choice([1, 2, size]), rng.choice([0, size // 2])
        if bins:
            kind, window = f"adaptive_{kind}", (rng.choice(bins),)
        options = {"return_indices": True} if mode == "indices" else {}

        def pool(x):
            return getattr(jaxpool, f"{kind}_pool")(x, *window, axes=axes, **options)

        return _case(f"{kind} {mode}, {window} over {axes}", pool, x, mode == "gradient")

    return draw


def _chain(rng):
    kind, size, rounds = rng.choice(["max", "avg"]), rng.choice([3, 5]), rng.choice([2, 3])
    x, axes = _input(rng, [2])
    pool = functools.partial(chains.our_pool, axes)
    chain = functools.partial(chains.repeated(kind, size, rounds), pool)
    return _case(f"{rounds} of {kind} k{size} over {axes}", chain, x, True)


def _segments(rng):
    channels, count = rng.choice([8, 32, 256]), rng.choice([8, 100, 2000])
    x = _normal((_CELLS // channels, channels))
    ids = np.random.default_rng(0).integers(count, size=len(x), dtype=np.int32)
    order, ids = rng.choice([("random", ids), ("sorted", np.sort(ids))])
    pool = functools.partial(jaxpool.segment_avg_pool, num_segments=count, axis=0)
    return f"{count} segments, {order} ids, {x.shape}", pool, (x, jax.device_put(ids))


def _summed_unpool(rng):
    x, axes = _input(rng, [1, 2])
    window = rng.choice([2, 3]), rng.choice([1, 2])
    pair = jax.jit(lambda x: jaxpool.max_pool(x, *window, axes=axes, return_indices=True))(x)
    options = {"output_size": [x.shape[axis] for axis in axes], "axes": axes, "repeated": "sum"}
    unpool = functools.partial(jaxpool.max_unpool, **options)
    return f"{window} over {axes}, {x.shape}", unpool, pair


def _regions(counts=(64, 512), gradients=(False, False, True), layouts=("first", "last")):
    def draw(rng):
        name, layout = rng.choice([*regions.CALLS]), rng.choice(layouts)
        channels, sides = rng.choice([16, 32, 128]), (rng.randint(30, 80), rng.randint(30, 80))
        x = _normal((2, channels, *sides) if layout == "first" else (2, *sides, channels))
        boxes = regions.drawn_boxes((2, channels, *sides), rng.choice(counts))
        pool = regions.our_pool(name, layout)
        description = f"{name}, {len(boxes)} boxes, channels {layout}"
        return _case(description, lambda x: pool(x, boxes), x, rng.choice(gradients))

    return draw


class Change(NamedTuple):
    """Replaces the attribute `name` of `owner`, for the pools that `draw` makes."""

    description: str
    draw: Callable
    owner: Any
    name: str
    replacement: Any


def _inherited(description, draw, name, owner=CpuTuning):
    return Change(description, draw, owner, name, getattr(owner.__base__, name))


def _staged(description, draw, **flags):
    tune = CpuTuning.tune_stage

    def tune_stage(*arguments):
        return dataclasses.replace(tune(*arguments), **flags)

    return Change(description, draw, CpuTuning, "tune_stage", tune_stage)


def _never(*_):
    return False


CHANGES = {
    "materialize": _inherited("No loop as a barrier", _pools(*_ANY), "materialize"),
    "passes": _inherited("A GPU's number of passes", _pools(*_ANY), "in_one_pass"),
    "taps": _staged("`reduce_window` in every stage", _pools(*_VALUES), by_taps=False),
    "reduce-window": _staged("Taps in every stage", _pools(*_VALUES), by_taps=True),
    "blocks": _staged(
        "Blocks flattened in their kernel", _pools(*_GRADIENTS), materializes_blocks=False
    ),
    "early-padding": _inherited("No padding stored early", _pools(*_ANY), "tune_pipeline"),
    "padding-pass": Change(
        "No pass that only pads",
        _pools(*_SEARCHES, ranks=[1], sizes=[5, 7]),
        cpu,
        "_has_many_pads",
        _never,
    ),
    "one-loop": _inherited(
        "Values and offsets in separate loops", _pools(*_SEARCHES), "shares_a_loop"
    ),
    "bits": _inherited("Taps of floats, not of their bits", _pools(*_SEARCHES), "taps_to_compare"),
    "half": _inherited(
        "Half precision reduced as it is",
        _pools("max values", dtypes=["bfloat16", "float16"]),
        "best_values",
    ),
    "whole-axes": _inherited(
        "Whole axes searched by reductions", _pools(*_SEARCHES, bins=[1]), "tune_geometry"
    ),
    "selects": _inherited("Selects in every search", _pools(*_SEARCHES), "selects_winners"),
    "wide-offsets": _inherited(
        "Narrow offsets in every backward pass", _pools("max gradient"), "offsets_for_covers"
    ),
    "indices": _inherited(
        "Indices fused with the search", _pools("max indices"), "loops_for_each_result"
    ),
    "statistics": _inherited(
        "A statistic's passes as on a GPU",
        _pools("var values", "logsumexp values", "var gradient", ranks=[1, 2], sizes=[3, 5]),
        "loops_for_each_result",
    ),
    "gathers": _inherited(
        "A barrier between gathers", _pools(*_VALUES, ranks=[2], bins=[4, 7]), "between_stages"
    ),
    "few-bins": Change(
        "Gathers for few bins too",
        _pools(*_GRADIENTS, ranks=[2], bins=[4, 7]),
        Gathering,
        "_broadcasts_bins",
        False,
    ),
    "mirrors": _inherited(
        "Covers for a sum's gradient at stride 1",
        _pools("avg gradient", ranks=[1], sizes=[5, 7]),
        "mirrors_sums",
    ),
    "chains": _inherited("No barrier between the pools of a chain", _chain, "finished"),
    "float32": _inherited(
        "Segments of many channels summed in float64", _segments, "scatters_in_float64"
    ),
    "float64": Change(
        "Repeated indices summed in float32",
        _summed_unpool,
        CpuTuning,
        "scatters_in_float64",
        _never,
    ),
    "region-materialize": _inherited(
        "Regions with no loop as a barrier", _regions(), "materialize", CpuRegionTuning
    ),
    "region-steps": _inherited(
        "Regions in a GPU's chunks", _regions([512], [False, True]), "step_sizes", CpuRegionTuning
    ),
    "region-gathers": _inherited(
        "Regions with one gather for a step",
        _regions(gradients=[False]),
        "gathers_each_tap",
        CpuRegionTuning,
    ),
    "region-in-place": _inherited(
        "Regions with the map transposed for few boxes too",
        _regions([1, 2], [False], ["first"]),
        "reads_in_place",
        CpuRegionTuning,
    ),
}


def _lowered(function, arrays):
    with routes.following("cpu"):
        return jax.jit(lambda *arrays: function(*arrays)).lower(*arrays)  # new, so not cached


def _ratios(change, pools, rng):
    """Yields the description of each pool, and its time with `change` over its time without."""
    for _ in range(_DRAWS_PER_POOL * pools):
        description, function, arrays = change.draw(rng)
        usual = _lowered(function, arrays)
        with mock.patch.object(change.owner, change.name, change.replacement):
            changed = _lowered(function, arrays)
        if changed.as_text() == usual.as_text():
            continue
        calls = {
            each: Call(functools.partial(each.compile(), *arrays)) for each in (usual, changed)
        }
        seconds = time_each(calls, rounds=3)
        yield description, seconds[changed] / seconds[usual]
        if not (pools := pools - 1):
            return
    raise RuntimeError(f"Too few pools are affected by this change: {change.description}")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=CHANGES, default=CHANGES)
    parser.add_argument("--pools", type=int, default=4, help="how many to time for each row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="also print each pool's ratio")
    arguments = parser.parse_args()
    title = f"Time with a change, over the time without it, on JAX {jax.__version__}"
    print_header(title, "Row", "Change", "Mean", "Least", "Most")
    for row in arguments.rows:
        change, ratios = CHANGES[row], []
        rng = random.Random(f"{row} {arguments.seed}")
        for description, ratio in _ratios(change, arguments.pools, rng):
            ratios.append(ratio)
            if arguments.verbose:
                print_row("", description, short(ratio), "", "")
        figures = statistics.geometric_mean(ratios), min(ratios), max(ratios)
        print_row(f"`{row}`", change.description, *map(short, figures))


if __name__ == "__main__":
    main()
