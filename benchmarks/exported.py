"""Times programs that were exported with symbolic sizes, against the same with static ones."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

import jaxpool
from benchmarks import stock
from benchmarks.pairs import LAYOUTS, drawn_input
from benchmarks.report import print_header, print_row, short
from benchmarks.timing import compiled, time_each
from jaxpool._backends import routes

SHAPE = 16, 96, 28, 28  # channels first
POOLS = {
    "max k3 s2": functools.partial(jaxpool.max_pool, kernel_size=3, stride=2, padding=1),
    "max k3 s1": functools.partial(jaxpool.max_pool, kernel_size=3, stride=1, padding=1),
    "average k2 s2": functools.partial(jaxpool.avg_pool, kernel_size=2),
    "average k5 s1": functools.partial(jaxpool.avg_pool, kernel_size=5, stride=1, padding=2),
    "variance k3 s1": functools.partial(jaxpool.var_pool, kernel_size=3, stride=1, padding=1),
    "global max": jaxpool.global_max_pool,
    "global average": jaxpool.global_avg_pool,
    "global variance": functools.partial(jaxpool.var_pool, kernel_size=None),
    "global deviation": functools.partial(jaxpool.std_pool, kernel_size=None),
    "global lp": functools.partial(jaxpool.lp_pool, kernel_size=None, p=2),
    "global GeM": functools.partial(jaxpool.gem_pool, p=3),
    "global log-sum-exp": functools.partial(jaxpool.logsumexp_pool, kernel_size=None),
}


def _with_gradient(pool, x):
    return stock.with_gradient(pool)(x, jnp.ones(jax.eval_shape(pool, x).shape))


def _symbolic_over_static(function, x, layout):
    sizes = "n, h, w, c" if layout == "last" else "n, c, h, w"
    shape = export.symbolic_shape(sizes, constraints=["h >= 8", "w >= 8"])
    exported = export.export(jax.jit(function))(jax.ShapeDtypeStruct(shape, x.dtype))
    steps = {"symbolic": compiled(exported.call, x)}
    with routes.following("cpu"):
        steps["static"] = compiled(function, x)
    close = functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-3)
    jax.tree.map(close, *(step.run() for step in steps.values()))
    seconds = time_each(steps)
    return short(seconds["symbolic"] / seconds["static"])


def run():
    columns = "Pool", "Channels", "Inference", "Value and gradient"
    print_header("Time with every size symbolic, over that of the static XLA route", *columns)
    for name, layout in itertools.product(POOLS, LAYOUTS):
        x, axes = drawn_input(SHAPE, layout)
        pool = functools.partial(POOLS[name], axes=axes)
        functions = pool, functools.partial(_with_gradient, pool)
        print_row(name, layout, *(_symbolic_over_static(each, x, layout) for each in functions))
