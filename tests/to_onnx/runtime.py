"""Exports a function, and compares jaxpool with ONNX Runtime and with `onnx.reference`."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support.steps import quickly

jax2onnx = pytest.importorskip("jax2onnx")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("jaxpool.onnx")

from tests.to_onnx import reference  # noqa: E402


def export(function, arrays, symbols=(), **options):
    """Exports `function`. `symbols` maps axes to names, for each of the first few arrays."""
    inputs = [
        jax.ShapeDtypeStruct([names.get(a, n) for a, n in enumerate(array.shape)], array.dtype)
        for array, names in zip(arrays, [*symbols, *[{}] * len(arrays)], strict=False)
    ]
    with jax.numpy_rank_promotion("allow"):  # for jax2onnx's convolutions
        model = jax2onnx.to_onnx(function, inputs, **options)
    onnx.checker.check_model(model, full_check=True)
    return model


def _feeds(model, arrays):
    return {each.name: np.asarray(a) for each, a in zip(model.graph.input, arrays, strict=True)}


def run(model, arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, _feeds(model, arrays))


def run_in_reference(model, arrays):
    with np.errstate(all="ignore"):  # a graph computes both sides of a `Where`
        return reference.evaluator(model).run(None, _feeds(model, arrays))


RUNTIMES = run, run_in_reference


def operators(model):
    """Counts the nodes, except the `Expand`s with which jaxpool fences off its transposes."""
    return collections.Counter(n.op_type for n in model.graph.node if n.op_type != "Expand")


def as_it_runs(model, folder):
    """Returns the types of the nodes left by the optimizations that every processor gets."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]


def _assert_close(actual, wanted):
    assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
    if not jnp.issubdtype(wanted.dtype, jnp.floating):
        np.testing.assert_array_equal(actual, wanted)
        return
    rounding = {2: 2e-3, 4: 2e-5, 8: 1e-7}[wanted.itemsize]
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    np.testing.assert_allclose(actual, wanted, rtol=rounding, atol=rounding * float(scale))


def assert_agrees(model, function, arrays):
    expected = jax.tree.leaves(quickly(function)(*arrays))
    for runtime in RUNTIMES:
        for actual, wanted in zip(runtime(model, arrays), expected, strict=True):
            _assert_close(actual, np.asarray(wanted))


def check(function, *arrays, symbols=(), **options):
    model = export(function, arrays, symbols, **options)
    assert_agrees(model, function, arrays)
    if symbols:  # and at other lengths
        grown = [
            np.pad(array, [(0, 3 * (a in names)) for a in range(array.ndim)], "wrap")
            for array, names in zip(arrays, symbols, strict=False)
        ]
        assert_agrees(model, function, [*grown, *arrays[len(grown) :]])
    return model
