"""A program must lower to the same text in every process, or JAX's compilation cache misses."""

import os
import subprocess
import sys

PROGRAM = """
import jax, jaxpool
gradient = jax.grad(lambda x, p: jaxpool.gem_pool(x, 2, axes=0, p=p).sum())
print(jax.jit(gradient).lower(jax.numpy.ones(8), 2.0).as_text())
"""


def lowered(seed):
    environment = {**os.environ, "PYTHONHASHSEED": seed}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)


def test_a_gradient_with_a_learned_power_does_not_depend_on_the_hash_seed():
    assert lowered("1") == lowered("2")
