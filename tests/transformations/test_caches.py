"""A compiled program may be stored and loaded again, and is never taken for another."""

import functools

import jax
import numpy as np
import pytest
from jax.experimental import serialize_executable
from jax.experimental.compilation_cache import compilation_cache

import jaxpool
from tests.support.compiling import QUICKLY
from tests.support.meshes import mesh_for, put

MAPS = np.tile(np.arange(256, dtype=np.float32).reshape(16, 16), (2, 1, 1, 1))
BOXES = np.tile(np.float32([2, 2, 10, 10]), (2, 1, 1))
AT_EACH_SCALE = {"roi_align": {1: 102, 0.5: 51}, "roi_pool": {1: 170, 0.5: 85}}


@pytest.fixture
def cache(tmp_path):
    """Yields the directory of a persistent cache that stores every program."""
    settings = {
        "jax_compilation_cache_dir": str(tmp_path),
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_persistent_cache_min_entry_size_bytes": -1,
    }
    before = {name: getattr(jax.config, name) for name in settings}

    def configure(settings):
        for name, value in settings.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    configure(settings)
    yield tmp_path
    configure(before)


def sharded_arguments():
    return [put(array, mesh_for("auto", (2, 1)), jax.P("a")) for array in (MAPS, BOXES)]


def compiled(name, scale):
    """Compiles a new function each time, so that JAX has it in no cache but the persistent one."""
    pool = functools.partial(getattr(jaxpool, name), output_size=1, spatial_scale=scale)
    return jax.jit(pool).lower(*sharded_arguments()).compile(QUICKLY)


@pytest.mark.parametrize("name", AT_EACH_SCALE)
def test_the_persistent_cache_has_one_entry_for_each_scale(cache, name):
    for scale, expected in [*AT_EACH_SCALE[name].items()] * 2:
        np.testing.assert_allclose(compiled(name, scale)(*sharded_arguments()), expected, 1e-6)
    assert len([*cache.glob(f"jit_{name}-*-cache")]) == 2


def test_a_sharded_executable_can_be_serialized():
    stored = serialize_executable.serialize(compiled("roi_pool", 1))
    devices = jax.devices("cpu")[:2]
    loaded = serialize_executable.deserialize_and_load(*stored, execution_devices=devices)
    np.testing.assert_allclose(loaded(*sharded_arguments()), AT_EACH_SCALE["roi_pool"][1])
