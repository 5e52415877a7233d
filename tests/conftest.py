"""Strict JAX settings, the Hypothesis profile, and a way to run any platform's route here.

Compiling takes most of the tests' time, so only the CPU's routes get the options that users have.
When a GPU's or TPU's route runs on a CPU, LLVM does not optimize its programs. Any other test may
ask for the same with the fixture `unoptimized`. `support/compiling.py` has still cheaper options
for a test that calls `jax.jit` itself.
"""

import gc
import os

import jax
import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support import compiling, routes

gc.set_threshold(100_000)  # tracing makes many small objects; this saves a sixth of the time
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_traceback_filtering", "off")  # which is slow, and tests raise thousands
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

# Every example compiles a program, so a sweep takes few of them. JAXPOOL_EXAMPLES=50 hunts harder.
settings.register_profile(
    "jaxpool",
    max_examples=int(os.environ.get("JAXPOOL_EXAMPLES", "2")),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("jaxpool")

pytest.register_assert_rewrite("tests.support.agreement")


def pytest_sessionfinish():
    gc.freeze()  # or else pytest and Python would search all of JAX's caches for cycles, many times


@pytest.fixture(scope="session", params=routes.ROUTES)
def route(request):
    """Names the platform whose route runs on the local device. Parametrize it for others."""
    return request.param


@pytest.fixture
def unoptimized():
    """Compiles the test's programs, eager calls included, without LLVM's optimizations."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(autouse=True)
def _follow_route(request):
    """Gives a test the route that it asks for, or else the local platform's own."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    route = parameters.get("route")
    if route in routes.INSTRUCTION_SETS and (reason := routes.why_not_native(route)):
        pytest.skip(reason)
    if compiling.is_simulated(route):
        request.getfixturevalue("unoptimized")
    with routes.following(route):
        yield
