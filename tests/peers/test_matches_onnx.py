"""ONNX's published pooling tests pass through the functions that take `axes`."""

import collections
import importlib
import math
import pkgutil

import numpy as np
import pytest

import jaxpool

onnx = pytest.importorskip("onnx")

pytestmark = pytest.mark.usefixtures("unoptimized")

# What onnx 1.24 publishes. Finding fewer means that they have moved, not that they pass.
PUBLISHED = {
    "AveragePool": 24,
    "GlobalAveragePool": 2,
    "GlobalLpPool": 3,
    "GlobalMaxPool": 3,
    "LpPool": 8,
    "MaxPool": 19,
    "MaxUnpool": 4,
    "RoiAlign": 2,  # and one in max mode, which does not interpolate
}
AUTO_PAD = {b"VALID": "VALID", b"SAME_UPPER": "SAME", b"SAME_LOWER": "SAME_LOWER"}

# This case's generator pads the input for the overhang of ceil_mode, and so counts those cells.
# Our averages never do, like torch's. Every divisor is then the size of the window.
COUNTS_THE_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def published_cases():
    """Returns ONNX's cases by importing their modules. Its public collector makes every node's."""
    package = importlib.import_module("onnx.backend.test.case.node")
    for module in pkgutil.iter_modules(package.__path__):
        if "pool" in module.name or module.name == "roialign":
            importlib.import_module(f"{package.__name__}.{module.name}")
    cases = (case for case in package._NodeTestCases if node_of(case).op_type in PUBLISHED)
    return [case for case in cases if case.name != "test_roialign_mode_max"]


def node_of(case):
    return case.model.graph.node[0]


def spatial_axes(x):
    return tuple(range(2, x.ndim))


def window(x, kernel_shape, strides=1, pads=None, auto_pad=b"NOTSET", dilations=1, ceil_mode=0):
    """Returns ONNX's window attributes as our keywords. An unknown attribute is a TypeError."""
    rank = len(kernel_shape)
    pairs = list(zip(pads[:rank], pads[rank:], strict=True)) if pads else 0
    return {
        "kernel_size": kernel_shape,
        "stride": strides,
        "padding": AUTO_PAD.get(auto_pad, pairs),
        "axes": spatial_axes(x),
        "dilation": dilations,
        "ceil_mode": bool(ceil_mode),
    }


def max_pool(x, *, storage_order=0, return_indices=False, **attributes):
    options = window(x, **attributes)
    if return_indices:
        axes = options["axes"][::-1] if storage_order else options["axes"]
        options |= {"return_indices": True, "index_axes": (0, 1, *axes)}
    return jaxpool.max_pool(x, **options)


def average_pool(x, *, count_include_pad=0, divisor_override=None, **attributes):
    return jaxpool.avg_pool(
        x,
        **window(x, **attributes),
        count_include_pad=bool(count_include_pad),
        divisor_override=divisor_override,
    )


def lp_pool(x, *, p=2, **attributes):
    return jaxpool.lp_pool(x, **window(x, **attributes), p=p)


def max_unpool(x, indices, output_shape=None, *, kernel_shape, strides):
    inferred = (np.array(x.shape[2:]) - 1) * strides + kernel_shape
    size = inferred if output_shape is None else output_shape[2:]
    return jaxpool.max_unpool(
        x, indices, output_size=size.tolist(), axes=spatial_axes(x), index_axes=range(x.ndim)
    )


def roi_align(x, rois, images, *, output_height, output_width, **attributes):
    aligned = attributes.pop("coordinate_transformation_mode") == b"half_pixel"
    boxes, size = np.column_stack([images, rois]), (output_height, output_width)
    return jaxpool.roi_align(x, boxes, size, aligned=aligned, **attributes)


OPERATORS = {
    "AveragePool": average_pool,
    "GlobalAveragePool": lambda x: jaxpool.adaptive_avg_pool(x, 1, axes=spatial_axes(x)),
    "GlobalLpPool": lambda x, p=2: jaxpool.lp_pool(x, x.shape[2:], axes=spatial_axes(x), p=p),
    "GlobalMaxPool": lambda x: jaxpool.adaptive_max_pool(x, 1, axes=spatial_axes(x)),
    "LpPool": lp_pool,
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
    "RoiAlign": roi_align,
}
CASES = published_cases()


def test_every_published_case_is_found():
    found = collections.Counter(node_of(case).op_type for case in CASES)
    assert found >= collections.Counter(PUBLISHED)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_gives_the_published_output(case):
    node = node_of(case)
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if len(node.output) == 2:
        attributes["return_indices"] = True
    if case.name == COUNTS_THE_OVERHANG:
        attributes["divisor_override"] = math.prod(attributes["kernel_shape"])
    ((inputs, outputs),) = case.data_sets

    ours = OPERATORS[node.op_type](*inputs, **attributes)

    ours = ours if isinstance(ours, tuple) else (ours,)
    assert ours[0].dtype == outputs[0].dtype
    for got, want in zip(ours, outputs, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 4, 6), (2, 2, 2, 4, 6)], ids=["2d", "3d"])
def test_indices_count_batch_and_channel_as_the_reference_does(shape, storage_order):
    """The published cases with indices have one image of one channel, which cannot show this."""
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    twos = [2] * (x.ndim - 2)
    attributes = {"kernel_shape": twos, "strides": twos, "storage_order": storage_order}
    node = onnx.helper.make_node("MaxPool", ["x"], ["y", "indices"], **attributes)
    reference = importlib.import_module("onnx.reference").ReferenceEvaluator(node)

    ours = max_pool(x, return_indices=True, **attributes)

    for got, want in zip(ours, reference.run(None, {"x": x}), strict=True):
        np.testing.assert_array_equal(got, want)
