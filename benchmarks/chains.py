"""Times chains of stride-1 pools, where XLA may compute one again for each tap of the next."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks import stock
from benchmarks.report import OURS, STOCK, WITHOUT_NATIVE, Table
from benchmarks.timing import compiled, time_each
from jaxpool._backends import routes


def our_pool(axes, kind, x, size):
    padding = [each // 2 for each in np.broadcast_to(size, 2)]
    return getattr(jaxpool, f"{kind}_pool")(x, size, 1, padding, axes=axes)


def _stock_pool(axes, kind, x, size):
    padding = [(each // 2,) * 2 for each in np.broadcast_to(size, 2)]
    return stock.pool(kind, x, size, 1, padding, axes)


def _erode(pool, x):
    return jnp.minimum(pool("min", x, (3, 1)), pool("min", x, (1, 3)))


def _erosion(pool, x):
    for _ in range(10):
        x = _erode(pool, x)
    return x


def _skeleton(pool, x):
    """Returns the soft skeleton of the clDice loss."""
    skeleton = jnp.zeros_like(x)
    for _ in range(4):
        eroded = _erode(pool, x)
        ridge = jax.nn.relu(x - pool("max", eroded, 3))
        skeleton, x = skeleton + jax.nn.relu(ridge - skeleton * ridge), eroded
    return skeleton


def repeated(kind, size, rounds):
    def chain(pool, x):
        total = x
        for _ in range(rounds):
            x = pool(kind, x, size)
            total += x
        return total

    return chain


# Shapes are channels first.
CHAINS = {
    "ten erosions": (_erosion, (2, 1, 256, 256)),
    "soft skeleton": (_skeleton, (4, 2, 128, 128)),
    "SPPF, three of k5": (repeated("max", 5, 3), (8, 256, 20, 20)),
    "RefineNet, four of k5": (repeated("max", 5, 4), (1, 64, 63, 63)),
    "eight dilations of k3": (repeated("max", 3, 8), (4, 3, 150, 150)),
    "six 1-D blurs of k7": (repeated("avg", (1, 7), 6), (8, 16, 1, 2000)),
    "six box blurs of k3": (repeated("avg", 3, 6), (4, 3, 150, 150)),
}


def _with_gradient(chain, pool, x):
    return compiled(stock.with_gradient(functools.partial(chain, pool)), x, x)


def _values(chain, pool, x):
    return compiled(functools.partial(chain, pool), x)


def run():
    for job, prepare in [("value and gradient", _with_gradient), ("inference", _values)]:
        table = Table(f"chains: {job}", [WITHOUT_NATIVE, STOCK])
        for layout, axes in [("last", (1, 2)), ("first", (2, 3))]:
            for name, (chain, shape) in CHAINS.items():
                x = jax.random.uniform(jax.random.key(0), shape)
                x = jnp.moveaxis(x, 1, -1) if layout == "last" else x
                pools = {OURS: our_pool, STOCK: _stock_pool}
                steps = {k: prepare(chain, functools.partial(pools[k], axes), x) for k in pools}
                with routes.following("cpu"):
                    steps[WITHOUT_NATIVE] = prepare(chain, functools.partial(our_pool, axes), x)
                for step in steps.values():
                    np.testing.assert_allclose(step.run(), steps[STOCK].run(), 1e-4, 1e-4)
                table.add(name, layout, time_each(steps))
        table.summarize()
