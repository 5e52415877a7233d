"""Where the native kernels step aside, and what a user is told when they are not there."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental import compute_on
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxpool
from jaxpool import __main__ as demo
from jaxpool._backends.native import library
from tests.support import routes
from tests.support.agreement import assert_equal
from tests.support.operators import OPERATORS
from tests.support.steps import with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")
X = np.random.default_rng(0).normal(size=(8, 2, 8, 8)).astype(np.float32)
STEP = with_gradient(OPERATORS["max"])


@pytest.fixture
def _kernels():
    if reason := routes.why_not_native():
        pytest.skip(reason)


with_kernels = pytest.mark.usefixtures("_kernels")


def calls(lowered):
    return lowered.as_text().count("custom_call @jaxpool_")


@with_kernels
def test_the_argmax_path_is_native_and_values_alone_are_not():
    assert calls(jax.jit(STEP).lower(X)) == 2
    assert calls(jax.jit(jax.vmap(STEP, 3)).lower(np.stack([X, X], 3))) == 2
    assert calls(jax.jit(OPERATORS["max"]).lower(X)) == 0
    assert calls(jax.jit(with_gradient(OPERATORS["avg"])).lower(X)) == 0


@with_kernels
@pytest.mark.parametrize("platforms", [None, ["cpu"], ["cpu", "cuda"]], ids=str)
def test_an_export_is_portable(platforms):
    step = jax.jit(STEP)
    expected = step(X)
    exported = jax.export.export(step, platforms=platforms)(X)
    assert "jaxpool_" not in exported.mlir_module()
    jax.tree.map(assert_equal, exported.call(X), expected)


@with_kernels
@pytest.mark.parametrize("platforms", [("cuda",), ("cpu", "cuda")], ids=str)
def test_a_program_for_another_platform_has_none_even_on_its_host(platforms):
    offload = getattr(compute_on, "compute_on2", compute_on.compute_on)  # its name in JAX 0.10
    where = {"compute_type": "device_host", "out_memory_spaces": jax.memory.Space.Device}
    on_host = jax.jit(offload(lambda x: STEP(x)[2], **where))
    for step in (jax.jit(STEP), on_host):
        assert calls(step.trace(X).lower(lowering_platforms=platforms)) == 0


@with_kernels
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def test_only_what_xla_does_not_partition_is_native(kind):
    mesh = jax.make_mesh((2, 2), ("a", "b"), (kind, kind))
    x = jax.device_put(X, NamedSharding(mesh, P("a", "b")))

    def mapped(*names):
        return jax.shard_map(STEP, in_specs=P(*names), out_specs=P(*names), axis_names={*names})

    def inside_and_outside(x):
        return jax.tree.map(jax.lax.max, mapped("a", "b")(x), STEP(x))

    expected = STEP(X)
    with jax.set_mesh(mesh):
        for step, count in [
            (STEP, 0),
            (mapped("a"), 0),
            (mapped("a", "b"), 2),
            (inside_and_outside, 2),
        ]:
            lowered = jax.jit(step).lower(x)
            assert calls(lowered) == count
            np.testing.assert_allclose(lowered.compile()(x)[2], expected[2], atol=1e-5)


@pytest.fixture
def _load_again(monkeypatch):
    """Makes each lowering load the library again, as the first one of a process does."""
    monkeypatch.delenv("JAXPOOL_NATIVE", raising=False)
    monkeypatch.setattr(library, "load", library.load.__wrapped__)


loading_again = pytest.mark.usefixtures("_load_again")


def native_calls():
    """Lowers a new function each time, since JAX remembers the route of an old one."""
    return calls(jax.jit(lambda x: STEP(x)).trace(X).lower(lowering_platforms=("cpu",)))


@loading_again
def test_the_variable_turns_them_off(monkeypatch):
    monkeypatch.setenv("JAXPOOL_NATIVE", "0")
    assert "since JAXPOOL_NATIVE is 0" in demo._route()
    assert native_calls() == 0


@with_kernels
@loading_again
def test_the_variable_names_an_instruction_set(monkeypatch):
    monkeypatch.setenv("JAXPOOL_NATIVE", "baseline")
    assert "kernels, for baseline" in demo._route()
    assert native_calls() == 2


@loading_again
def test_another_value_of_the_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("JAXPOOL_NATIVE", "off")
    with pytest.raises(ValueError, match="JAXPOOL_NATIVE must be 0, 1 or"):
        native_calls()


@loading_again
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nothing", "`pip install .` builds it"),
        ("failure.txt", "could not be built: some text"),
        ("kernels.so", "could not be loaded"),
    ],
)
def test_a_missing_or_broken_library_loses_only_its_route(monkeypatch, tmp_path, name, words):
    monkeypatch.setattr(library, "_LIBRARY", tmp_path / library._LIBRARY.name)
    monkeypatch.setattr(library, "_BUILD_FAILURE", tmp_path / library._BUILD_FAILURE.name)
    (tmp_path / name).write_text("some text")
    assert words in demo._route()
    assert native_calls() == 0


# jaxlib refuses a second handler of one name, as it does one for another version of its API.
DEMO_AFTER_ANOTHER_HANDLER = """
import ctypes, sys, jax
from jaxpool import __main__ as demo
from jaxpool._backends.native.library import _LIBRARY

other = jax.ffi.pycapsule(ctypes.CDLL(_LIBRARY).jaxpool_search)
jax.ffi.register_ffi_target("jaxpool_unpool", other)
demo._SHAPE = (2, 12, 12, 4)
sys.exit(demo.main())
"""


@with_kernels
def test_a_jaxlib_that_refuses_the_library_loses_only_its_route():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "JAXPOOL_NATIVE": ""}
    result = subprocess.run(
        [sys.executable, "-c", DEMO_AFTER_ANOTHER_HANDLER],
        cwd=Path(jaxpool.__file__).parents[1],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "could not be loaded" in result.stdout
