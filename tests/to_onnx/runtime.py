"""Exports a function, and holds what ONNX Runtime makes of it against jaxpool."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest

jax2onnx = pytest.importorskip("jax2onnx")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("jaxpool.onnx")


def export(function, arrays, symbols=(), **options):
    """`symbols` maps axes to names, for each of the first few arrays."""
    inputs = [
        jax.ShapeDtypeStruct([names.get(a, n) for a, n in enumerate(array.shape)], array.dtype)
        for array, names in zip(arrays, [*symbols, *[{}] * len(arrays)], strict=False)
    ]
    with jax.numpy_rank_promotion("allow"):  # for jax2onnx's convolutions
        model = jax2onnx.to_onnx(function, inputs, **options)
    onnx.checker.check_model(model, full_check=True)
    return model


def run(model, arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [each.name for each in model.graph.input]
    return session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def operators(model):
    """Counts the nodes, except the `Expand`s with which jaxpool fences off its transposes."""
    return collections.Counter(n.op_type for n in model.graph.node if n.op_type != "Expand")


def as_it_runs(model, folder):
    """After the optimizations that are the same on every processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]


def assert_agrees(model, function, arrays):
    expected = jax.tree.leaves(jax.jit(function)(*arrays))
    for actual, wanted in zip(run(model, arrays), map(np.asarray, expected), strict=True):
        assert actual.shape == wanted.shape
        assert actual.dtype == wanted.dtype
        if not jnp.issubdtype(wanted.dtype, jnp.floating):
            np.testing.assert_array_equal(actual, wanted)
            continue
        rounding = {2: 2e-3, 4: 2e-5, 8: 1e-7}[wanted.itemsize]
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(actual, wanted, rtol=rounding, atol=rounding * float(scale))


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
