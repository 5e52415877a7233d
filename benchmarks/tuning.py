"""Times the CPU's route without each of its choices, on random pools, to see which still pay."""

import argparse
import contextlib
import dataclasses
import functools
import random
import statistics
from unittest import mock

import jax
import numpy as np

import jaxpool
from benchmarks.report import print_header, print_row, short
from benchmarks.stock import with_gradient
from benchmarks.timing import Contestant, race
from jaxpool._backends import routes
from jaxpool._backends.xla import cpu
from jaxpool._backends.xla.cpu import CpuTuning
from jaxpool._backends.xla.gathering import Gathering
from jaxpool._backends.xla.tuning import Tuning


def _inheriting(method):
    return mock.patch.object(CpuTuning, method, getattr(Tuning, method))


def _staging(**flags):
    tune = CpuTuning.tune_stage
    return mock.patch.object(
        CpuTuning, "tune_stage", lambda *arguments: dataclasses.replace(tune(*arguments), **flags)
    )


CHANGES = {
    "`reduce_window` in every stage": _staging(windowed=True),
    "Taps in every stage": _staging(windowed=False),
    "A GPU's number of passes": _inheriting("in_one_pass"),
    "No loop as a barrier": _inheriting("materialize"),
    "No padding written out early": _inheriting("tune_pipeline"),
    "No pass that only pads": mock.patch.object(cpu, "_has_many_pads", return_value=False),
    "Blocks flattened in their kernel": _staging(materializes_blocks=False),
    "Values and offsets in separate loops": _inheriting("shares_a_loop"),
    "Taps of floats, not of their bits": _inheriting("wide_taps"),
    "Half precision reduced as it is": _inheriting("best_values"),
    "Whole axes searched by reductions": _inheriting("tune_geometry"),
    "Indices fused with the search": _inheriting("offsets_for_indices"),
    "Selects in every search": _inheriting("selects_winners"),
    "Narrow offsets in every backward pass": _inheriting("offsets_for_covers"),
    "A barrier between gathers": _inheriting("between_stages"),
    "Gathers for few bins too": mock.patch.object(Gathering, "_asks_each_bin", False),
}


def _draw(rng):
    """A description, a function, and its arguments."""
    rank, channels = rng.choice([1, 2, 2, 2, 3]), rng.choice([16, 24, 48, 96])
    side = rng.randint(*{1: (300, 3000), 2: (15, 90), 3: (10, 26)}[rank])
    batch = max(1, 1_500_000 // (channels * side**rank))
    is_last = rng.random() < 0.5
    shape = (batch, *[side] * rank, channels) if is_last else (batch, channels, *[side] * rank)
    options = {"axes": tuple(range(2 - is_last, 2 - is_last + rank))}
    kind, mode = rng.choice([("max", "values"), ("avg", "values")] * 2 + [
        ("max", "gradient"), ("max", "gradient"), ("avg", "gradient"), ("max", "indices")
    ])  # fmt: skip
    if rng.random() < 0.15:
        kind, window = f"adaptive_{kind}", (rng.choice([1, 4, 7]),)
    else:
        size = rng.choice([2, 3, 3, 4, 5, 7, 9])
        window = size, rng.choice([1, 2, size]), rng.choice([0, size // 2])
    options |= {"return_indices": True} if mode == "indices" else {}
    dtype = rng.choice(["float32"] * 4 + ["bfloat16"])
    x = jax.random.normal(jax.random.key(0), shape, dtype)

    def pool(x):
        return getattr(jaxpool, f"{kind}_pool")(x, *window, **options)

    description = f"{kind} {mode}, {dtype} {shape}, {window} over {options['axes']}"
    if mode == "gradient":
        return description, with_gradient(pool), (x, pool(x))
    return description, pool, (x,)


def _ratios(function, arrays):
    """The time with each change that alters the program, over the time without any."""
    texts, contestants = [], {}
    for name, change in {None: contextlib.nullcontext(), **CHANGES}.items():
        jax.clear_caches()
        with change, routes.following("cpu"):
            lowered = jax.jit(function).lower(*arrays)
        if not texts or lowered.as_text() != texts[0]:
            texts.append(lowered.as_text())
            contestants[name] = Contestant(functools.partial(lowered.compile(), *arrays))
    seconds = race(contestants, rounds=3)
    return {name: each / seconds[None] for name, each in seconds.items() if name}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("--pools", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print every ratio")
    arguments = parser.parse_args()
    rng, ratios = random.Random(arguments.seed), {name: [] for name in CHANGES}
    for _ in range(arguments.pools):
        description, function, arrays = _draw(rng)
        for name, ratio in _ratios(function, arrays).items():
            ratios[name].append(ratio)
            if arguments.verbose:
                print_row(name, description, short(ratio))
    title = f"Time with a change, over the time without it, on JAX {jax.__version__}"
    print_header(title, "Change", "Pools", "Mean", "Least", "Most", "Over 1.3")
    for name, found in ratios.items():
        if found:
            figures = statistics.geometric_mean(found), min(found), max(found)
            print_row(name, len(found), *map(short, figures), np.sum(np.array(found) > 1.3))


if __name__ == "__main__":
    main()
