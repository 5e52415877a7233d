"""Times rolling means and deviations that skip NaN, against bottleneck."""

import functools
import itertools

import bottleneck
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.pairs import LAYOUTS, drawn_input
from benchmarks.report import OURS, WITHOUT_NATIVE, Table
from benchmarks.timing import Call, compiled, time_each
from jaxpool._backends import routes

# Shapes are channels first.
SHAPES = {"20 series": (1, 20, 20_000), "one series": (1, 1, 1_000_000), "grid": (1, 1000, 4000)}
POOLS = {
    "mean": (functools.partial(jaxpool.avg_pool, count_include_pad=False), bottleneck.move_mean),
    "standard deviation": (jaxpool.std_pool, bottleneck.move_std),
}


def _skipping_nan(pool, size, axes, x):
    return pool(x, size, 1, "CAUSAL", axes=axes, where=~jnp.isnan(x), empty_value=np.nan)


def run():
    for name, (pool, peer) in POOLS.items():
        table = Table(f"rolling {name}: inference", ["bottleneck", WITHOUT_NATIVE])
        for layout, case, size in itertools.product(LAYOUTS, SHAPES, (20, 200, 2000)):
            x, axes = drawn_input(SHAPES[case], layout)
            x = jnp.where(x < 0.12, np.nan, x)  # one step in a hundred
            steps = {OURS: compiled(functools.partial(_skipping_nan, pool, size, axes), x)}
            with routes.following("cpu"):
                steps[WITHOUT_NATIVE] = compiled(
                    functools.partial(_skipping_nan, pool, size, axes), x
                )
            expected = peer(np.array(x, np.float64), size, 1, axes[0])  # it drifts in float32
            for step in steps.values():
                np.testing.assert_allclose(step.run(), expected, 1e-4, 1e-4)
            steps["bottleneck"] = Call(functools.partial(peer, np.array(x), size, 1, axes[0]))
            table.add(f"{case}, {size} steps", layout, time_each(steps))
        table.summarize()
        table.summarize_one("bottleneck", "bottleneck", WITHOUT_NATIVE)
