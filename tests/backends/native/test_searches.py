"""The kernels that find winners, send their gradients back, and unpool."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.backends.native.comparing import EXAMPLES, assert_routes_agree, on, refused, training
from tests.support import routes, sampling
from tests.support.agreement import assert_equal
from tests.support.sampling import between, pick

each_instruction_set = pytest.mark.parametrize("route", routes.INSTRUCTION_SETS)


def awkward(rng, shape, dtype):
    """Returns data with ties, NaN, and runs in which every cell is the worst value."""
    x = sampling.sprinkle(rng, rng.integers(-9, 9, shape).astype(float), [np.nan], 0.01)
    third = x.size // 3
    x.flat[:third] = rng.choice([-np.inf, np.inf, 0], third, p=[0.8, 0.1, 0.1])
    return (x * pick(rng, [1, -1])).astype(jnp.dtype(dtype))


# Planes, pooled lengths and channels; then a kernel size, stride and padding, or else bins.
POOLS = {
    "channels in flight, and a last vector that overlaps": ((2, 9, 11, 85), 3, 2, 1),
    "planes in flight, and some left over": ((7, 8, 9, 21), 3, 1, 1),
    "tiles of channels": ((1, 9, 9, 1301), 7, 1, 3),
    "a gradient that streams past the caches": ((5, 116, 115, 64), 2, 2, 0),
    "strips that spill from plane to plane": ((67, 13, 27, 1), 3, 2, 0),
    "strips of few channels": ((5, 30, 45, 3), 2, 2, 0),
    "strips in tiles of a row": ((5, 70_001, 1), 4, 3, 2),
    "strips in separate passes": ((2, 290, 310, 1), 7, 1, 3),
    "tiles in three dimensions": ((5, 21, 70, 67, 1), 3, 2, 1),
    "transposed tiny planes": ((4099, 4, 4, 1), 2, 2, 0),
    "transposed in separate passes": ((35, 7, 7, 1), 5, 1, 2),
    "transposed tiles of a plane": ((19, 130, 410, 1), 20, 20, 0),
    "transposed with channels": ((33, 3, 5, 2), 2, 2, 1),
    "255 taps": ((3, 15, 40, 17), (15, 17), 6, 0),
    "256 taps": ((3, 16, 40, 17), 16, 6, 0),
    "empty windows and skipped cells": ((6, 20, 50, 1), 2, 5, 3),
    "two windows far apart": ((1, 300_000, 2, 1), 2, (200_000, 2), 0),
    "an axis of one cell": ((6, 200, 1, 1), 3, 1, 1),
    "uneven bins": ((18, 23, 61, 1), (5, 37)),
    "more bins than cells": ((3, 4, 19, 1), (9, 50)),
    "whole axes": ((37, 256, 256, 1), 1),
}


@pytest.mark.parametrize("kind", POOLS)
def test_each_way_to_run_a_pool(kind):
    (shape, *window), rng = POOLS[kind], sampling.generator(kind)
    names = ["max_pool", "min_pool"] if len(window) > 1 else ["adaptive_max_pool"]
    function, axes = getattr(jaxpool, pick(rng, names)), tuple(range(1, len(shape) - 1))

    def pool(x, **options):
        return function(x, *window, axes=axes, **options)

    assert_routes_agree(training(pool, with_indices=True), awkward(rng, shape, "float32"))


@pytest.mark.parametrize("seed", range(6 * EXAMPLES))
def test_a_random_pool(seed):
    rng = sampling.generator("native", jax.__version__, seed)
    rank, channels = between(rng, 1, 3), pick(rng, [1, 1, 1, 2, 3, 5, 8, 13, 16, 27, 70])
    longest = pick(rng, [12, {1: 3000, 2: 70, 3: 18}[rank]])
    lengths = [between(rng, 9, longest) for _ in range(rank)]
    shape, axes = (pick(rng, [1, 3, 4, 9, 17]), *lengths, channels), tuple(range(1, rank + 1))

    def each_axis(low, high):
        return [between(rng, low, high) for _ in axes]

    if rng.random() < 0.2:
        pool = functools.partial(jaxpool.adaptive_max_pool, output_size=each_axis(1, 14), axes=axes)
    else:
        pool = functools.partial(
            pick(rng, [jaxpool.max_pool, jaxpool.min_pool]),
            kernel_size=each_axis(1, 5),
            stride=each_axis(1, pick(rng, [1, 2, 4])),
            padding=list(zip(each_axis(0, 2), each_axis(0, 2), strict=True)),
            dilation=each_axis(1, pick(rng, [1, 2])),
            ceil_mode=pick(rng, [False, True]),
            axes=axes,
        )
    x = awkward(rng, shape, pick(rng, ["float32", "bfloat16", "float16"]))
    print(pool, x.shape, x.dtype)  # pytest shows it if the case fails
    assert_routes_agree(training(pool, pick(rng, [False, True])), x)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("shape", [(5, 700, 1), (1, 900, 53), (3, 7, 2)], ids=str)
def test_unpooling_with_repeats_gaps_and_mistakes(shape, dtype):
    rng, cells = sampling.generator(shape, dtype), 2 * shape[1]
    indices = rng.integers(-1, cells, shape, np.int32)
    indices[0, 1, 0], indices[-1, 2, -1] = pick(rng, [cells, 2**31 - 1]), pick(rng, [-2, -(2**31)])

    def step(x, indices):
        unpool = functools.partial(jaxpool.max_unpool, indices=indices, output_size=cells, axes=1)
        y, pullback = jax.vjp(unpool, x)
        return y, pullback((jnp.arange(y.size) % 97).reshape(y.shape).astype(y.dtype))

    assert_routes_agree(step, awkward(rng, shape, dtype), indices)


@each_instruction_set
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_every_half_precision_number_passes_through_whole(route, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    values, _ = jaxpool.max_pool(x, 1, axes=0, return_indices=True)
    with np.errstate(invalid="ignore"):
        assert_equal(values, x)


@each_instruction_set
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_a_half_precision_gradient_rounds_to_the_nearest(route, dtype):
    rng = sampling.generator(dtype)
    bits = rng.integers(0, 2**16, 200_000, np.uint16)
    near = bits ^ rng.integers(0, 2**12, bits.size, np.uint16)
    cotangent = np.stack([bits, near]).view(dtype)
    with np.errstate(all="ignore"):
        wide = cotangent.astype(np.float32)
        expected = wide.sum(0)
        is_flushed = (np.abs([*wide, expected]) < np.finfo(np.float32).tiny).any(0)
        expected = expected.astype(dtype)
    # Both windows choose the middle row.
    x = np.broadcast_to(np.array([[0], [1], [0]], dtype), (3, bits.size))
    (gradient,) = jax.vjp(lambda x: jaxpool.max_pool(x, 2, 1, axes=0), x)[1](cotangent)
    assert_equal(np.asarray(gradient)[1, ~is_flushed], expected[~is_flushed])


def test_a_gradient_has_the_same_bits_on_every_instruction_set():
    rng = sampling.generator("bits")
    for shape, size in [((9, 20, 20, 1), 3), ((9, 20, 20, 1), 7), ((2, 9, 9, 8), 5)]:

        def gradient(x, size=size):
            y, pullback = jax.vjp(lambda x: jaxpool.max_pool(x, size, 1, 1, axes=(1, 2)), x)
            return pullback(y)[0]

        x = rng.normal(size=shape).astype(np.float32)
        first, *others = (on(name, gradient, x) for name in routes.native_status().instruction_sets)
        for other in others:
            assert_equal(other, first)


@pytest.mark.parametrize(
    "window", [(3, 2, 1), (7, 1, 3), (17, 4, 8), (2, 5, 3), (12, 1, 7)], ids=str
)
def test_either_route_follows_the_offsets_of_the_other(window):
    x = awkward(sampling.generator(window), (3, 20, 23, 5), "float32")

    def forward(x):
        return jax.vjp(lambda x: jaxpool.max_pool(x, *window, axes=(1, 2)), x)

    def backward(y, pullback):
        return pullback(jnp.ones_like(y))[0]

    native, portable = (on(route, forward, x) for route in (None, "cpu"))
    for ours, theirs in zip(*map(jax.tree.leaves, (native, portable)), strict=True):
        assert_equal(ours, theirs)
    assert_equal(on("cpu", backward, *native), on(None, backward, *portable))


def send_back(y, offsets, shape, windows, first=1):
    call = jax.ffi.ffi_call("jaxpool_send_back", jax.ShapeDtypeStruct(shape, np.float32))
    sets = range(len(routes.INSTRUCTION_SETS) + 1)  # one more than any processor has
    windows = np.array([first, *np.ravel(windows)], np.int64)
    return [
        np.asarray(call(y, offsets, windows=windows, instruction_set=np.int64(n))) for n in sets
    ]


PLAIN = [(1, 1, 1, 0, 0, 0), (2, 2, 1, 0, 2, 0), (2, 2, 1, 0, 1, 0)]
POOLED, CELLS = (3, 1, 4, 10, 1), (3, 1, 8, 20, 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
def test_an_offset_that_names_no_tap_sends_nothing_back(dtype):
    offsets = sampling.generator(dtype).integers(4, 256, POOLED).astype(dtype)
    assert not np.any(send_back(np.ones(POOLED, np.float32), offsets, CELLS, PLAIN))


@pytest.mark.parametrize("last", [(9, 7, 5, -11), (3, 1, 1, 2**31), (2, 2**31, 1, 0), (1, 0, 3, 0)])
def test_windows_that_miss_the_array_stay_within_it(last):
    ones, windows = np.ones(POOLED, np.float32), [*PLAIN[:2], (*last, 1, 0)]
    first, *others = send_back(ones, np.zeros(POOLED, np.uint8), CELLS, windows)
    assert 0 <= first.sum() <= ones.sum()
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    "change",
    [
        {"offsets": np.zeros((3, 1, 4, 9, 1), np.uint8)},
        {"offsets": np.zeros(POOLED, np.uint16)},
        {"y": np.ones(POOLED, np.float16)},
        {"shape": (2, *CELLS[1:])},
        {"shape": CELLS[1:]},
        {"windows": PLAIN[1:]},
        {"windows": PLAIN * 2},
        {"first": -1},
        {"first": 3},
        {"windows": [*PLAIN[:2], (2, -1, 1, 0, 1, 0)]},
        {"windows": [*PLAIN[:2], (2, 2, 0, 0, 1, 0)]},
        {"windows": [*PLAIN[:2], (2**31, 2, 2**31, 0, 1, 0)]},
    ],
)
def test_a_call_that_does_not_fit_its_buffers_is_refused(change):
    call = {"y": np.ones(POOLED, np.float32), "offsets": np.zeros(POOLED, np.uint8)}
    call |= {"shape": CELLS, "windows": PLAIN}
    assert send_back(**call)[0].sum() == call["y"].size
    with refused():
        send_back(**call | change)
