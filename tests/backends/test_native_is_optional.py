"""Where the native kernels step aside, and what a user is told when they are not there."""

import os
import shutil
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
from tests.support import routes
from tests.support.agreement import assert_equal
from tests.support.operators import OPERATORS
from tests.support.steps import with_gradient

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


def demo(tmp_path, prelude="", **environment):
    """Runs `python -m jaxpool` on a small batch, from any copy of the package in `tmp_path`."""
    code = f"import sys, jax\n{prelude}\nfrom jaxpool import __main__ as demo\n"
    code += "demo._SHAPE = (2, 12, 12, 4)\nsys.exit(demo.main())"
    settings = {"JAX_PLATFORMS": "cpu", "JAXPOOL_NATIVE": ""}
    settings["PYTHONPATH"] = str(Path(jaxpool.__file__).parents[1])
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | settings | environment,
        capture_output=True,
        text=True,
    )


def assert_passes_saying(words, result):
    assert result.returncode == 0, result.stderr
    assert words in result.stdout


def test_the_variable_turns_them_off(tmp_path):
    prelude = "del jax.ffi.ffi_call"
    assert_passes_saying("since JAXPOOL_NATIVE is 0", demo(tmp_path, prelude, JAXPOOL_NATIVE="0"))


@with_kernels
def test_the_variable_names_an_instruction_set(tmp_path):
    assert_passes_saying("kernels, for baseline", demo(tmp_path, JAXPOOL_NATIVE="baseline"))


def test_another_value_of_the_variable_is_an_error(tmp_path):
    assert "JAXPOOL_NATIVE must be 0, 1 or" in demo(tmp_path, JAXPOOL_NATIVE="off").stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nothing", "`pip install .` builds it"),
        ("failure.txt", "could not be built: some text"),
        ("kernels.so", "could not be loaded"),
    ],
)
def test_a_missing_or_broken_library_loses_only_its_route(tmp_path, name, words):
    copy = tmp_path / "jaxpool"
    shutil.copytree(Path(jaxpool.__file__).parent, copy, ignore=shutil.ignore_patterns("built"))
    (copy / "_backends/native/built").mkdir()
    (copy / "_backends/native/built" / name).write_text("some text")
    assert_passes_saying(words, demo(tmp_path))


@with_kernels
def test_a_jaxlib_that_refuses_the_library_loses_only_its_route(tmp_path):
    # jaxlib refuses a second handler of one name, as it does one for another version of its API.
    prelude = (
        "import ctypes\nfrom jaxpool._backends.native.library import _LIBRARY\n"
        "other = jax.ffi.pycapsule(ctypes.CDLL(_LIBRARY).jaxpool_search)\n"
        "jax.ffi.register_ffi_target('jaxpool_unpool', other)"
    )
    assert_passes_saying("could not be loaded", demo(tmp_path, prelude))
