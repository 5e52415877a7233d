"""Times pools of whole axes against the one-line formulas of `jax.numpy` and torch."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import torch

import jaxpool
from benchmarks.pairs import LAYOUTS, checked_steps, drawn_input
from benchmarks.report import OURS, STOCK, Table
from benchmarks.timing import Call, time_each
from benchmarks.window_statistics import as_torch

# Shapes are channels first.
SHAPES = {
    "CBAM": (16, 256, 28, 28),
    "classifier head": (32, 2048, 7, 7),
    "PointNet": (8, 1024, 1024),
    "sentences": (32, 384, 128),
    "speech": (16, 80, 1500),
}
JOBS = {"inference": False, "value and gradient": True}


def _masked_max(library, x, mask, axes):
    return library.amax(library.where(mask, x, -np.inf), axes)


def _masked_mean(library, x, mask, axes):
    return (x * mask).sum(axes) / mask.sum(axes)


# Each pool as jaxpool's function, and as a formula in `library`, which is `jnp` or torch.
POOLS = {
    "max": (jaxpool.global_max_pool, lambda library, x, _, axes: library.amax(x, axes)),
    "mean": (jaxpool.global_avg_pool, lambda library, x, _, axes: library.mean(x, axes)),
    "masked max": (jaxpool.global_max_pool, _masked_max),
    "masked mean": (jaxpool.global_avg_pool, _masked_mean),
}
STATISTICS = {
    "variance": (jaxpool.var_pool, jnp.var),
    "standard deviation": (jaxpool.std_pool, jnp.std),
    "lp, p=2": (functools.partial(jaxpool.lp_pool, p=2), jnp.linalg.vector_norm),
    "lp, p=3": (
        functools.partial(jaxpool.lp_pool, p=3),
        functools.partial(jnp.linalg.vector_norm, ord=3),
    ),
    "log-sum-exp": (jaxpool.logsumexp_pool, jax.nn.logsumexp),
}


def _padding_mask(x, axes):
    """Returns a mask for all the channels, which keeps half or more of each item's last axis."""
    shape = [length if axis in (0, *axes) else 1 for axis, length in enumerate(x.shape)]
    lengths = np.linspace(0.5, 1, len(x)) * shape[axes[-1]]
    places = np.indices(shape)
    return jnp.asarray(places[axes[-1]] < lengths[places[0]])


def _in_torch(formula, x, mask, layout, gradient):
    leaf, mask = as_torch(x, layout).requires_grad_(gradient), as_torch(mask, layout)

    def run():
        y = formula(torch, leaf, mask, tuple(range(2, x.ndim)))
        return torch.autograd.grad(y, leaf, torch.ones_like(y)) if gradient else y

    return Call(run, lambda _: None)


def _pools(name, axes):
    ours, formula = POOLS[name]
    return {
        OURS: lambda x, mask: ours(x, axes=axes, where=mask if "masked" in name else None),
        STOCK: lambda x, mask: formula(jnp, x, mask, axes),
    }


def _in_a_block(pool, channel_axis, x, mask):
    """Normalizes `x` as a transformer's last layer does, then pools it. XLA may fuse the two."""
    return pool(jax.nn.standardize(x + jnp.tanh(x), channel_axis), mask)


def pools():
    for name, (job, gradient) in itertools.product(POOLS, JOBS.items()):
        table = Table(f"global {name}: {job}", [STOCK, "torch"])
        for layout, (case, shape) in itertools.product(LAYOUTS, SHAPES.items()):
            x, axes = drawn_input(shape, layout)
            mask = _padding_mask(x, axes)
            steps, _ = checked_steps(_pools(name, axes), x, mask, gradient=gradient)
            steps["torch"] = _in_torch(POOLS[name][1], x, mask, layout, gradient)
            table.add(case, layout, time_each(steps))
        table.summarize()


def blocks():
    for job, gradient in JOBS.items():
        table = Table(f"a normalization, then a global pool: {job}", [STOCK])
        for layout, name in itertools.product(LAYOUTS, POOLS):
            x, axes = drawn_input(SHAPES["sentences"], layout)
            both = {
                label: functools.partial(_in_a_block, pool, 2 if layout == "last" else 1)
                for label, pool in _pools(name, axes).items()
            }
            steps, _ = checked_steps(both, x, _padding_mask(x, axes), gradient=gradient)
            table.add(name, layout, time_each(steps))
        table.summarize()


def statistics():
    for (name, (ours, theirs)), job in itertools.product(STATISTICS.items(), JOBS):
        table = Table(f"global {name}: {job}", [STOCK])
        for layout, (case, shape) in itertools.product(LAYOUTS, SHAPES.items()):
            x, axes = drawn_input(shape, layout)
            both = {
                OURS: functools.partial(ours, kernel_size=None, axes=axes),
                STOCK: functools.partial(theirs, axis=axes, keepdims=True),
            }
            table.add(case, layout, time_each(checked_steps(both, x, gradient=JOBS[job])[0]))
        table.summarize()
