"""Strict JAX settings, the Hypothesis profile, and a way to run any platform's route here."""

import collections
import gc
import os
import zlib

import jax
import pytest
import routes
from hypothesis import HealthCheck, Phase, settings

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

pytest.register_assert_rewrite("agreement")

# These hold faults that differ between versions of JAX, or need an extra that only one has.
_NEVER_HALVED = ("peers/", "to_onnx/", "arrival", "known_faults", "large_inputs", "upstream_bugs")


def pytest_collection_modifyitems(config, items):
    """`JAXPOOL_HALF`, 0 or 1, picks half the cases of each test that has over ten."""
    if "JAXPOOL_HALF" not in os.environ:
        return
    half = int(os.environ["JAXPOOL_HALF"])
    cases = collections.Counter(item.function for item in items)

    def is_left(item):
        is_whole = any(word in item.nodeid.partition("::")[0] for word in _NEVER_HALVED)
        is_halved = cases[item.function] > 10 and not is_whole
        return is_halved and (zlib.crc32(item.nodeid.encode()) >> 16) % 2 != half

    config.hook.pytest_deselected(items=[item for item in items if is_left(item)])
    items[:] = [item for item in items if not is_left(item)]


@pytest.fixture(scope="session", params=routes.ROUTES)
def route(request):
    """The platform whose route runs on the local device. Parametrize `route` for others."""
    return request.param


@pytest.fixture(autouse=True)
def _follow_route(request):
    """Give a test the route that it asks for, or else the local platform's own."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    route = parameters.get("route")
    if route in routes.INSTRUCTION_SETS and (reason := routes.why_not_native(route)):
        pytest.skip(reason)
    with routes.following(route):
        yield
