"""Times whole training steps, in which XLA fuses the pooling with its neighbours."""

import functools
import importlib
import itertools
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxpool
from benchmarks import stock
from benchmarks.report import OURS, STOCK, WITHOUT_NATIVE, Table
from benchmarks.timing import compiled, time_each
from jaxpool._backends import routes

_CLASSES = 10
_BASELINE = "baseline"


def _convolve(x, kernel, stride=1):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=layout)


def _vgg(kernels, x, pool):
    for kernel in kernels:
        x = pool(jax.nn.relu(_convolve(x, kernel)), 2, 2, 0)
    return x


def _resnet_stem(kernels, x, pool):
    x = _convolve(x, kernels[0], stride=2)
    return pool(jax.nn.relu(jax.nn.standardize(x, axis=(0, 1, 2))), 3, 2, 1)


def _impala(kernels, x, pool):
    for first, second in zip(kernels[::2], kernels[1::2], strict=True):
        x = pool(_convolve(x, first), 3, 2, 1)
        x += _convolve(jax.nn.relu(x), second)
    return x


def _sppf(kernels, x, pool):
    maps = [jax.nn.silu(_convolve(x, kernels[0]))]
    for _ in range(3):
        maps.append(pool(maps[-1], 5, 1, 2))
    return jax.nn.silu(_convolve(jnp.concatenate(maps, -1), kernels[1]))


# The input's shape, the size of the convolutions, and the channels into and out of each.
_NETWORKS = {
    "small VGG": (_vgg, (32, 64, 64, 3), 3, [*itertools.pairwise([3, 32, 64, 128])]),
    "ResNet stem": (_resnet_stem, (8, 224, 224, 3), 7, [(3, 64)]),
    "IMPALA": (_impala, (32, 84, 84, 4), 3, [*itertools.pairwise([4, 16, 16, 32, 32, 32, 32])]),
    "SPPF block": (_sppf, (8, 20, 20, 256), 1, [(256, 128), (512, 256)]),
}


def _step(network, pool, weights, images, labels):
    def loss(weights):
        *kernels, dense = weights
        scores = jax.nn.log_softmax(network(kernels, images, pool).mean((1, 2)) @ dense)
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    return jax.tree.map(lambda w, gradient: w - 0.1 * gradient, weights, jax.grad(loss)(weights))


def _other_jaxpool(checkout):
    """Imports jaxpool from another checkout, and leaves this one in `sys.modules`."""
    ours = {name: sys.modules.pop(name) for name in [*sys.modules] if name.startswith("jaxpool")}
    with mock.patch.object(sys, "path", [checkout, *sys.path]):
        other = importlib.import_module("jaxpool")
    sys.modules.update(ours)
    if other.__file__ == jaxpool.__file__:
        raise ValueError(f"--baseline must be another checkout of jaxpool, but is {checkout}")
    return other


def run(baseline=None):
    packages = {OURS: jaxpool, WITHOUT_NATIVE: jaxpool}
    packages |= {_BASELINE: _other_jaxpool(baseline)} if baseline else {}
    pools = {name: functools.partial(p.max_pool, axes=(1, 2)) for name, p in packages.items()}
    pools[STOCK] = lambda x, size, stride, pad: stock.pool("max", x, size, stride, pad, (1, 2))
    table, rng = Table("networks: a whole training step", [*pools][1:]), np.random.default_rng(0)
    for name, (network, shape, size, widths) in _NETWORKS.items():
        shapes = [*((size, size, *pair) for pair in widths), (widths[-1][1], _CLASSES)]
        weights = [jnp.float32(rng.normal(0, np.prod(s[:-1]) ** -0.5, s)) for s in shapes]
        batch, steps = (jnp.float32(rng.normal(size=shape)), jnp.arange(shape[0]) % _CLASSES), {}
        for label, pool in pools.items():
            with routes.following("cpu" if label == WITHOUT_NATIVE else None):
                steps[label] = compiled(functools.partial(_step, network, pool), weights, *batch)
        for step in steps.values():
            for ours, theirs in zip(step.run(), steps[STOCK].run(), strict=True):
                np.testing.assert_allclose(ours, theirs, atol=1e-3)
        table.add(name, "last", time_each(steps, rounds=21))
    table.summarize()
