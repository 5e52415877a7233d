"""Regions of interest: every form of boxes, wherever they lie."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.compiling import UNOPTIMIZED
from tests.support.meshes import PLANES, mesh_for, put, run
from tests.support.refusals import refused
from tests.support.routes import why_not_native
from tests.support.steps import assert_answers, gradient_of_sum, quickly, with_gradient

RNG = sampling.generator("regions")
X = sampling.distinct(RNG, (2, 3, 9, 11))
CALLS = {
    "default": ("roi_align", {}),
    "default, aligned": ("roi_align", {"aligned": True}),
    "ratio 2": ("roi_align", {"sampling_ratio": 2}),
    "ratio 3, aligned": ("roi_align", {"sampling_ratio": 3, "aligned": True}),
    "pool": ("roi_pool", {}),
}


def call(kind, library, x, boxes, output_size=(2, 3), **more):
    name, options = CALLS[kind]
    return getattr(library, name)(x, boxes, output_size, **options, **more)


def check(kind, x, boxes, *arguments, **options):
    step = with_gradient(lambda x, boxes: call(kind, jaxpool, x, boxes, *arguments, **options))
    assert_answers(quickly(step)(x, boxes), call(kind, oracle, x, boxes, *arguments, **options))


@pytest.mark.parametrize(
    ("kind", "route"),
    [
        ("default", "cpu"),
        ("ratio 3, aligned", "cpu"),
        ("pool", "cpu"),
        ("default, aligned", "cuda"),
        ("ratio 2", "tpu"),
        ("pool", "cuda"),
    ],
)
def test_boxes_of_every_kind_in_several_chunks(kind, route):
    """One program meets invalid boxes, a map with NaN and infinities, and the largest corners."""
    boxes = sampling.boxes(RNG, (131, 5), (2, 9, 11), mistakes=True) / np.float32([1, 4, 4, 4, 4])
    options = {"spatial_scale": 4, "channels_last": route != "cpu"}
    shape = (2, 9, 11, 180) if options["channels_last"] else (2, 180, 9, 11)

    @quickly
    def pool(x, boxes, cotangent):
        values, pullback = jax.vjp(lambda x: call(kind, jaxpool, x, boxes, **options), x)
        return values, pullback(cotangent)[0]

    for data in (sampling.with_nan, sampling.distinct):
        x = data(RNG, shape, "float32")
        answer = call(kind, oracle, x, boxes, **options)
        ones = np.ones(answer.values.shape, np.float32)
        cotangent = sampling.sprinkle(RNG, ones.copy(), [np.nan], 0.002)
        values, gradient = pool(x, boxes, cotangent)
        assert_close(values, answer.values)
        assert_close(gradient, answer.vjp(cotangent))

    ends = [-3e38, -1e20, 2, 1e20, 3e38]
    vast = np.float32([[0, low, 1, high, 4] for low in ends for high in ends])
    assert all(np.isfinite(each).all() for each in pool(x, np.resize(vast, boxes.shape), ones))


@pytest.mark.parametrize("route", ["cpu"])
def test_one_small_box_is_read_without_transposing_the_map(route):
    check("ratio 2", X, np.float32([[1, 0.5, 2, 7, 6.25]]), 1)


def test_a_list_has_the_boxes_of_each_image_in_turn():
    boxes = [np.int32([[1, 2, 8, 6], [0, 0, 3, 3]]), np.zeros((0, 4)), np.float16([[2, 1, 7, 9]])]
    check("pool", np.concatenate([X, -X[:1]]), boxes)


@pytest.mark.parametrize(("kind", "dtype"), [("ratio 2", "bfloat16"), ("pool", "float16")])
def test_half_precision_is_rounded_once(kind, dtype):
    """No half holds these corners, nor the sums of so many gradients."""
    x = sampling.distinct(RNG, (1, 1, 2, 2100), dtype)
    boxes = np.tile(np.float32([0, 2051.25, 0, 2058.75, 1]), (3000, 1))
    values, _, gradient = quickly(with_gradient(functools.partial(call, kind, jaxpool)))(x, boxes)
    answer = call(kind, oracle, x, boxes[:1])
    assert_close(values[:1], answer.values, dtype=dtype)
    assert_close(gradient, 3000 * answer.vjp(values[:1]), dtype=dtype)


def test_a_float64_map_has_its_float32_boxes_widened():
    x, boxes = sampling.every_bit(RNG, X.shape, "float64"), np.float32([[1, 0.1, 0.7, 9.3, 8.2]])
    with jax.enable_x64():
        values = quickly(lambda x: jaxpool.roi_align(x, boxes, 3))(x)
    assert_close(values, oracle.roi_align(x, boxes, 3).values, dtype="float64")


@pytest.mark.parametrize(("ratio", "route"), [(-1, "cpu"), (1, "cuda")])
def test_a_box_with_a_bin_for_each_cell_copies_them(ratio, route):
    x = sampling.sprinkle(RNG, sampling.distinct(RNG, (1, 2, 41, 47)), [np.nan, np.inf], 0.1)
    copied = jaxpool.roi_align(x, np.float32([[0, 0, 0, 47, 41]]), (41, 47), 1, ratio, True)
    assert_equal(copied, x)


@pytest.mark.parametrize("route", ["cpu", "cuda"])
def test_a_whole_number_of_cells_for_each_bin_takes_no_more_samples(route):
    """Neither the rounding of `1 / 7` nor that of a scale of 0.1 may add one."""
    x, widths = sampling.distinct(RNG, (1, 1, 1, 300)), 7 * np.arange(1, 41)
    boxes = np.float32([[0, 1, 0, 1 + width, 1] for width in widths])
    values = jaxpool.roi_align(x, 10 * boxes, (1, 7), 0.1)
    assert_close(values, oracle.roi_align(x, boxes, (1, 7)).values)


@pytest.mark.parametrize("reach", [1e3, 1e4, 1e6, 1e9, 1e14])
def test_a_vast_box_still_weighs_every_cell(reach):
    """Its samples are a cell apart, and the middle bin has about ten of them on the map."""
    boxes = np.float32([[0, -reach, 0, 1.1 * reach, 1]])
    values = jaxpool.roi_align(np.ones((1, 1, 2, 9), np.float32), boxes, (1, 3))
    np.testing.assert_allclose(values.ravel() * 0.7 * reach, [0, 10, 0], rtol=0.101)


@pytest.mark.parametrize("route", ["cpu", None])
def test_a_vast_box_ends_where_it_says(route):
    """Its last samples lie at 0.5, 1.5 and 2.5, and one more is near enough to the first cell."""
    x = np.float32([[[[1, 10, 100, 1000, np.nan, np.nan]]]])
    values = jaxpool.roi_align(x, np.float32([[0, -3 * 2**29, 0, 3, 1]]), (1, 3))
    np.testing.assert_allclose(values.ravel() * 2**29, [0, 0, 1 + 5.5 + 55 + 550], 1e-6)


@pytest.mark.skipif(bool(why_not_native()), reason="XLA would take each sample in turn")
def test_thousands_of_samples_between_two_cells_keep_their_weight():
    x, boxes = np.ones((1, 1, 4, 4), np.float32), np.float32([[0, 1.3, 1.3, 1.3, 1.3]])
    np.testing.assert_allclose(jaxpool.roi_align(x, boxes, 1, 1, 16383, aligned=True), 1, 1e-6)


@pytest.mark.parametrize("ratio", [-1, 200])
def test_the_mean_of_a_million_cells_keeps_four_digits(ratio):
    x, boxes = np.full((1, 1, 800, 1333), 0.1, np.float32), np.float32([[0, 0, 0, 1333, 800]])
    np.testing.assert_allclose(jaxpool.roi_align(x, boxes, 1, sampling_ratio=ratio), 0.1, 3e-5)


def test_the_edges_of_roi_pool_are_exact_at_any_width():
    x = np.arange(200, dtype=np.float32).reshape(1, 1, 1, -1) * np.float32([[[[1]], [[-1]]]])
    ends = [(3, 3 + width) for width in range(190)] + [(-2.5, 2.5), (-0.5, 0.5), (0.49999997, 1.5)]
    ends += [(-(2.0**power), 6 * 2.0**power) for power in (20, 26, 31, 40, 100)]
    ends += [(5, 1e12), (-1e12, 5), (-3e10, 1e10), (2e12, 1e12)]
    boxes = np.float32([[0, low, 0, high, 0] for low, high in ends])
    expected = oracle.roi_pool(x, boxes, (1, 7)).values
    assert_equal(jaxpool.roi_pool(x, boxes, (1, 7)), np.float32(expected))


@pytest.mark.parametrize("kind", ["default", "pool"])
@pytest.mark.parametrize(
    ("shape", "boxes"),
    [
        (X.shape, np.zeros((0, 5))),
        (X.shape, np.zeros((2, 0, 4))),
        (X.shape, [np.zeros((0, 4))] * 2),
        ((0, 3, 4, 4), []),
        ((0, 3, 4, 4), np.float32([[-1, 0, 0, 2, 2], [0, 0, 0, 2, 2]])),
    ],
)
def test_no_boxes_or_no_images(kind, shape, boxes):
    check(kind, np.ones(shape, np.float32), boxes)


def test_boxes_get_no_gradient():
    boxes = np.float32([[0, 1.5, 1.5, 6.25, 7]])
    assert_equal(gradient_of_sum(lambda boxes: jaxpool.roi_align(X, boxes, 2), boxes), 0 * boxes)


def test_a_filler_may_hold_anything():
    filler = np.float32([[-1, np.nan, 0, np.inf, 2]])
    assert not np.any(quickly(lambda x: jaxpool.roi_pool(x, filler, 2))(X))


def pyramid(channels_last):
    shapes = [(2, 3, 20, 27), (2, 3, 10, 14), (2, 3, 5, 7)]
    maps = [sampling.distinct(RNG, shape) for shape in shapes]
    return [np.moveaxis(x, 1, -1) for x in maps] if channels_last else maps


@pytest.mark.parametrize(
    ("shape", "options"),
    [((60, 5), {}), ((2, 30, 4), {"sampling_ratio": 0, "aligned": True, "channels_last": True})],
)
def test_each_box_reads_one_map_of_a_pyramid(shape, options):
    features, boxes = pyramid(options.get("channels_last")), sampling.boxes(RNG, shape, (2, 40, 54))
    options = options | {"canonical_scale": 10, "canonical_level": 2}
    arguments = boxes, (3, 2), (0.5, 0.25, 0.125)
    step = with_gradient(lambda maps: jaxpool.multiscale_roi_align(maps, *arguments, **options))
    values, _, gradients = quickly(step)(features)
    assert all(np.any(gradient) for gradient in gradients)
    gradient = np.concatenate([np.ravel(each) for each in gradients])
    answer = oracle.multiscale_roi_align(features, *arguments, **options)
    assert_answers((values, None, gradient), answer)


def test_the_levels_of_a_pyramid():
    features = [np.full((1, 1, 2048 >> level, 2048 >> level), level, "f4") for level in range(2, 6)]
    sides = {1: 2, 111.9: 2, 112: 3, 223.9: 3, 223.9999: 4, 224: 4, 447: 4, 448: 5, 2000: 5}
    boxes = [[0, 0, 0, side, side] for side in sides]
    boxes += [[0, 900, 900, 0, 0], [0, 900, 0, 0, 900], [0, 5, 0, 5, 2000]]
    scales = 0.5 ** np.arange(2, 6)
    pool = quickly(lambda maps: jaxpool.multiscale_roi_align(maps, np.float32(boxes), 1, scales))
    assert_close(np.ravel(pool(features)), [*sides.values(), 2, 2, 2])


def test_a_derivative_in_one_map_of_a_pyramid():
    (fine, *others), boxes = pyramid(False), sampling.boxes(RNG, (20, 5), (2, 40, 54))
    arguments = boxes, 2, (0.5, 0.25, 0.125), 1, False
    answer = oracle.multiscale_roi_align([fine, *others], *arguments, 10, 2)

    def pool(x):
        options = {"canonical_scale": 10, "canonical_level": 2}
        return jaxpool.multiscale_roi_align([x, *others], *arguments, **options)

    gradient = answer.vjp(answer.values)[: fine.size].reshape(fine.shape)
    assert_close(quickly(with_gradient(pool))(fine)[2], gradient)


@pytest.mark.parametrize("kind", ["default", "pool"])
def test_a_map_over_the_boxes_alone(kind):
    batch = np.stack([sampling.boxes(RNG, (2, 3, 4), (2, 9, 11)) for _ in range(3)], 1)
    pool = functools.partial(call, kind, jaxpool)

    def program(x, batch):
        outside = with_gradient(jax.vmap(pool, (None, 1)))(x, batch)
        return outside, jax.vmap(with_gradient(pool), (None, 1))(x, batch)[2]

    answers = [call(kind, oracle, X, batch[:, i]) for i in range(3)]
    gradients = [answer.vjp(answer.values) for answer in answers]
    (values, _, outside), inside = quickly(program)(X, batch)
    assert_close(values, [answer.values for answer in answers])
    assert_close(inside, gradients)
    assert_close(outside, sum(gradients))


@pytest.mark.parametrize(
    ("kind", "spec", "shape"), [("default", "n, k, 4", (2, 7, 4)), ("pool", "k, 5", (7, 5))]
)
def test_an_export_may_leave_every_length_open(kind, spec, shape):
    boxes = sampling.boxes(RNG, shape, (2, 9, 11), mistakes=True)
    types = jax.export.symbolic_args_specs((X, boxes), ("n, c, h, w", spec))
    step = jax.jit(with_gradient(functools.partial(call, kind, jaxpool)))
    program = jax.export.export(step, platforms=["cpu", "cuda", "tpu"])(*types)
    assert_answers(quickly(program.call)(X, boxes), call(kind, oracle, X, boxes))


@pytest.mark.parametrize(
    ("kind", "lengths", "parts"), [("default", (4, 1), 2), ("pool", (6, 1), 3)]
)
def test_an_auto_mesh_moves_no_cells(kind, lengths, parts):
    """This holds even if a reshape leaves each axis of the batch a part of one mesh axis."""
    x = sampling.distinct(RNG, (12, 2, 4, 5))
    boxes = sampling.boxes(RNG, (12, 5, 4), (12, 4, 5))

    def pool(*arrays):
        split = (array.reshape(parts, -1, *array.shape[1:]) for array in arrays)
        return lax.collapse(jax.vmap(functools.partial(call, kind, jaxpool))(*split), 0, 2)

    results, collectives = run(mesh_for("auto", lengths), pool, (x, PLANES), (boxes, jax.P("a")))
    assert collectives <= {"all-reduce of counts"}
    assert_answers(results, call(kind, oracle, x, boxes))


def test_an_export_in_an_explicit_mesh_may_leave_a_length_open():
    mesh, boxes = mesh_for("explicit", (2, 1)), sampling.boxes(RNG, (2, 3, 4), (2, 9, 11))
    arrays = [put(array, mesh, jax.P("a")) for array in (X, boxes)]
    shape = jax.export.symbolic_shape("2, 3, 9, w")
    x = jax.ShapeDtypeStruct(shape, X.dtype, sharding=arrays[0].sharding)
    pool = jax.jit(functools.partial(call, "pool", jaxpool))
    program = jax.export.export(pool)(x, arrays[1])
    assert_close(quickly(program.call)(*arrays), call("pool", oracle, X, boxes).values)


@pytest.mark.parametrize(("route", "mode"), [("cuda", "auto"), ("tpu", "explicit")])
def test_a_fixed_ratio_needs_no_collective(route, mode):
    boxes = sampling.boxes(RNG, (2, 5, 4), (2, 9, 11))
    pool = functools.partial(call, "ratio 2", jaxpool)
    results, collectives = run(mesh_for(mode), pool, (X, jax.P("a")), (boxes, jax.P("a")))
    assert not collectives
    assert_answers(results, call("ratio 2", oracle, X, boxes))


@pytest.mark.parametrize("second", [AxisType.Explicit, AxisType.Auto])
def test_host_arrays_under_a_mesh_with_an_explicit_axis(second):
    kinds, boxes = (AxisType.Explicit, second), sampling.boxes(RNG, (2, 3, 4), (2, 9, 11))
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), kinds, devices=jax.devices("cpu")[:4])):
        check("pool", X, boxes)


@pytest.mark.parametrize(("kind", "mode"), [("default", "auto"), ("pool", "explicit")])
def test_numbered_boxes_may_name_an_image_on_any_device(kind, mode):
    boxes = sampling.boxes(RNG, (6, 5), (2, 9, 11))
    pool = functools.partial(call, kind, jaxpool)
    results, _ = run(mesh_for(mode), pool, (X, jax.P("a")), (boxes, jax.P("b")))
    assert_answers(results, call(kind, oracle, X, boxes))


@pytest.mark.parametrize(
    ("kind", "mapped"), [("default", False), ("ratio 2", True), ("pool", True)]
)
def test_scratch_is_never_boxes_times_the_map(kind, mapped):
    pool = functools.partial(call, kind, jaxpool, output_size=7)
    x = jax.ShapeDtypeStruct((2, 16, 100, 150), np.float32)
    boxes = jax.ShapeDtypeStruct((600, 1, 5) if mapped else (600, 5), np.float32)
    step = with_gradient(jax.vmap(pool, (None, 0)) if mapped else pool)
    memory = jax.jit(step).lower(x, boxes).compile(UNOPTIMIZED).memory_analysis()
    assert memory.temp_size_in_bytes < 4 * memory.output_size_in_bytes


@pytest.mark.parametrize(
    ("kind", "route"), [("default", "cpu"), ("ratio 2", "cuda"), ("pool", "tpu")]
)
def test_more_boxes_make_no_longer_a_program(kind, route):
    step = jax.jit(with_gradient(functools.partial(call, kind, jaxpool, output_size=7)))
    x = jax.ShapeDtypeStruct((2, 256, 20, 30), np.float32)
    few, many = (step.lower(x, x.update(shape=(count, 5))).as_text() for count in (500, 5000))
    assert few.count("\n") == many.count("\n")


@pytest.mark.parametrize("pool", [jaxpool.roi_align, jaxpool.roi_pool])
@pytest.mark.parametrize(
    ("boxes", "words"),
    [
        (np.float32([[0, 0, 0, 1, 1], [2, 0, 0, 1, 1]]), ["boxes[1]", "2 images"]),
        (jnp.array([[-2, 0, 0, 1, 1]]), ["boxes[0]", "-2"]),
        (np.array([[0.5, 0, 0, 1, 1]]), ["0.5"]),
        (np.array([[np.nan, 0, 0, 1, 1]]), ["nan"]),
        (np.array([[2**32, 0, 0, 1, 1]]), ["images"]),
        (np.array([[0, 0, 0, 1e300, 1]]), ["finite", "float32"]),
        (np.float32([[[0, 0, 1, 1]], [[0, np.inf, 1, 1]]]), ["boxes[1, 0]", "finite"]),
        ([np.zeros((1, 4)), np.full((1, 4), np.nan)], ["boxes[1][0]", "finite"]),
        (np.zeros((3, 4)), ["boxes[None]"]),
        (np.zeros((3, 1, 4)), ["N = 2"]),
        (np.zeros((2, 1, 5)), ["(2, 1, 5)"]),
        (np.zeros(5), ["(5,)"]),
        ([np.zeros((1, 4))], ["N = 2"]),
        ([np.zeros((1, 5))] * 2, ["(1, 5)"]),
    ],
)
def test_bad_boxes(pool, boxes, words):
    with pytest.raises(ValueError, match="boxes") as caught:
        pool(X, boxes, 2)
    assert all(word in str(caught.value) for word in words)


@pytest.mark.parametrize(
    ("error", "argument", "value"),
    [
        (TypeError, "features", {"0": X}),
        (TypeError, "features", X),
        (TypeError, "features", [X, np.float16(X)]),
        (TypeError, "features", [np.int32(X)] * 2),
        (ValueError, "features", []),
        (ValueError, "features", [X, X[:1]]),
        (ValueError, "features", [X, X[:, :2]]),
        (ValueError, "features", [X, X[:, :, :0]]),
        (TypeError, "boxes", [[0, 0, 0, 1, 1]]),
        (TypeError, "boxes", [np.ones((1, 4)), None]),
        (TypeError, "boxes", np.ones((1, 5), bool)),
        *(
            (ValueError, "spatial_scales", s)
            for s in [[1], (0.5, 1), (1, 0.25), (0.6, 0.3), (0, 0)]
        ),
        (ValueError, "canonical_scale", 0),
        (TypeError, "canonical_level", 4.0),
        (TypeError, "sampling_ratio", 1.5),
        (ValueError, "output_size", (1, 2, 3)),
    ],
)
def test_a_bad_pyramid(error, argument, value):
    valid = {"features": [X, X], "boxes": np.zeros((1, 5)), "output_size": 2}
    with refused(error, argument):
        jaxpool.multiscale_roi_align(**valid | {"spatial_scales": (1, 0.5), argument: value})
