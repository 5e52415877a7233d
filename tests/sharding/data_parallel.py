"""A training step of a small network. As a script, it is one of two processes that share it.

Usage: python data_parallel.py ADDRESS PROCESS_ID RESULT.npz
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxpool

PROCESSES = 2
_RNG = np.random.default_rng(0)
IMAGES = _RNG.standard_normal((4, 2, 6, 6), np.float32)
WEIGHTS = _RNG.standard_normal((2, 3), np.float32)


def _loss(weights, images):
    features = jnp.einsum("nchw,cd->ndhw", images, weights, precision="highest")
    values, indices = jaxpool.max_pool2d(features, 2, return_indices=True)
    restored = jaxpool.max_unpool2d(jnp.tanh(values), indices, 2)
    return jnp.mean(jaxpool.avg_pool2d(restored, 3, 2, 1) ** 2)


@jax.jit
def step(weights, images):
    loss, gradient = jax.value_and_grad(_loss)(weights, images)
    return loss, weights - gradient


def main(address, process, result):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        coordinator_address=address,
        coordinator_bind_address=address,
        num_processes=PROCESSES,
        process_id=process,
        cluster_detection_method="deactivate",
        initialization_timeout=60,
    )
    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (AxisType.Explicit,))
    share = np.split(IMAGES, PROCESSES)[process]
    images = jax.make_array_from_process_local_data(NamedSharding(mesh, P("batch")), share)
    with jax.set_mesh(mesh):
        loss, weights = step(WEIGHTS, images)
    np.savez(result, loss=loss, weights=weights, devices=len(images.sharding.device_set))
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
