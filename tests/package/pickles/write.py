"""Wrote the pickles in this folder, each with the commit that it is named after:

git archive COMMIT jaxpool | tar -x -C OLD
PYTHONPATH=OLD python write.py > COMMIT.pickle
"""

import functools
import math
import pickle
import sys

import jax
import numpy as np

import jaxpool

X = np.sin(np.arange(36, dtype=np.float32)).reshape(1, 1, 6, 6)


def layers():
    """Returns layers that hold every kind of function and of argument."""
    Layer = jaxpool.Layer
    return [
        Layer(jaxpool.max_pool2d, 3, 2, [(1, 0), [0, 1]], ceil_mode=True),
        Layer(jaxpool.min_pool, 2, 3, 2, axes=range(2, 4), empty_value=math.nan),
        Layer(jaxpool.avg_pool, (None, np.int64(3)), 2, "SAME", axes=(2, 3), boundary="wrap"),
        Layer(jaxpool.gem_pool, axes=[2, 3], p=np.float32(2.5), eps=1e-3),
        Layer(jaxpool.fractional_max_pool2d, 2, output_ratio=0.5),
        Layer(jaxpool.flax.avg_pool, (1, 2), count_include_pad=False),
        Layer(functools.partial(jaxpool.global_max_pool, axes=-1)),
        Layer(Layer(jaxpool.adaptive_avg_pool2d, 2)),
    ]


def apply(layer):
    return layer(X, key=jax.random.key(0)).tolist()


if __name__ == "__main__":
    functions = {
        (module.__name__, name): getattr(module, name)
        for module in (jaxpool, jaxpool.flax)
        for name in module.__all__
    }
    results = [(layer, apply(layer)) for layer in layers()] if "Layer" in jaxpool.__all__ else []
    pickle.dump((functions, results), sys.stdout.buffer)
