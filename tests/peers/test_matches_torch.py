"""Values, indices and gradients equal PyTorch's, over seeded geometries and layouts.

Set `JAXPOOL_PEER_SEEDS` for a longer sweep.
"""

import math
import os

import jax
import numpy as np
import pytest

import jaxpool
from tests.support.steps import quickly

torch = pytest.importorskip("torch")

SEEDS = pytest.mark.parametrize("seed", range(int(os.environ.get("JAXPOOL_PEER_SEEDS", "4"))))
RANKS = pytest.mark.parametrize("rank", [1, 2, 3])
# Batch axes and channels_last. Consecutive seeds take them in turn.
LAYOUTS = [((2,), False), ((), False), ((2, 2), True), ((), True)]
CHANNELS = 3


def smooth(rng, shape):
    return rng.standard_normal(shape).astype(np.float32)


def positive(rng, shape):
    return rng.uniform(0.5, 2, shape).astype(np.float32)


def tied(rng, shape):
    return rng.integers(-3, 0, shape).astype(np.float32)


def not_finite(rng, shape):
    cells = np.float32([np.nan, np.inf, -np.inf, -1, 2])
    return rng.choice(cells, shape, p=[0.1, 0.1, 0.3, 0.3, 0.2])


def lowest(rng, shape):
    return np.full(shape, -np.inf, np.float32)


EVERY_KIND = (smooth, tied, not_finite, lowest)


class Trial:
    """One seed's layout and random draws, and the comparison in that layout.

    Arrays here are as torch takes them: channels first, with one batch axis at most.
    """

    def __init__(self, rank, seed):
        self.rank = rank
        self.rng = np.random.default_rng([rank, seed])
        self.batch, self.channels_last = LAYOUTS[seed % len(LAYOUTS)]
        self.leading = (math.prod(self.batch), CHANNELS) if self.batch else (CHANNELS,)

    def draw(self, low, high):
        """Returns one int for each pooled axis, both bounds included."""
        return tuple(self.rng.integers(low, np.add(high, 1), self.rank).tolist())

    def flip(self):
        return bool(self.rng.integers(2))

    def window(self, max_dilation=1):
        """Returns a size and a geometry that torch accepts, with a real cell in every window."""
        kernel = np.array(self.draw(1, 6 - self.rank))
        dilation = self.draw(1, max_dilation)
        span = np.multiply(dilation, kernel - 1) + 1
        geometry = {
            "kernel_size": tuple(kernel.tolist()),
            "stride": self.draw(1, 3) if self.rng.random() < 0.8 else None,
            "padding": self.draw(0, kernel // 2),
            "ceil_mode": self.flip(),
        }
        if max_dilation > 1:
            geometry["dilation"] = dilation
        return self.draw(span, span + 6), geometry

    def to_ours(self, array):
        array = array.reshape(self.batch + array.shape[-self.rank - 1 :])
        return np.moveaxis(array, len(self.batch), -1) if self.channels_last else array

    def functions(self, name, **options):
        """Returns our function and torch's, each waiting for its arrays."""
        name = name.format(self.rank)
        ours, theirs = getattr(jaxpool, name), getattr(torch.nn.functional, name)
        return (
            lambda *arrays, **more: ours(
                *arrays, **options, **more, channels_last=self.channels_last
            ),
            lambda *arrays, **more: theirs(*arrays, **options, **more),
        )

    def compare(self, ours, theirs, size, kinds, *, rtol=0, gradient=True, jit=quickly):
        """Compiles once, then compares the outputs and the VJP on each kind of data."""

        @jit
        def run(x, cotangent):
            _, pullback = jax.vjp(lambda x: jax.tree.leaves(ours(x))[0], x)
            return *jax.tree.leaves(ours(x)), *(pullback(cotangent) if gradient else ())

        for kind in kinds:
            x = kind(self.rng, self.leading + size)
            tensor = torch.tensor(x, requires_grad=True)
            outputs = theirs(tensor)
            outputs = outputs if isinstance(outputs, tuple) else (outputs,)
            # Whole numbers, whose sums are exact in any order.
            cotangent = self.rng.integers(1, 100, outputs[0].shape).astype(np.float32)
            if gradient:
                outputs += torch.autograd.grad(outputs[0], tensor, torch.tensor(cotangent))

            results = run(self.to_ours(x), self.to_ours(cotangent))

            for got, output in zip(results, outputs, strict=True):
                want = self.to_ours(output.detach().numpy())
                assert got.shape == want.shape
                assert got.dtype == (np.int32 if want.dtype == np.int64 else want.dtype)
                np.testing.assert_allclose(got, want, rtol, atol=rtol, err_msg=kind.__name__)


@RANKS
@SEEDS
def test_max_pool(rank, seed):
    trial = Trial(rank, seed)
    size, geometry = trial.window(max_dilation=2)
    plain = trial.functions("max_pool{}d", **geometry)
    indexed = trial.functions("max_pool{}d_with_indices", **geometry)
    ours, theirs = (lambda x, side=side: (plain[side](x), *indexed[side](x)) for side in range(2))
    trial.compare(ours, theirs, size, EVERY_KIND)


@pytest.mark.parametrize("seed", [0, 2], ids=["channels_first", "channels_last"])
@pytest.mark.parametrize("window", [(2, 2, 0), (3, 2, 1)], ids=["disjoint", "overlapping"])
def test_max_pool_at_a_size_that_is_vectorized(window, seed):
    trial = Trial(2, seed)
    geometry = dict(zip(("kernel_size", "stride", "padding"), window, strict=True))
    functions = trial.functions("max_pool{}d", **geometry, return_indices=True)
    trial.compare(*functions, (96, 128), EVERY_KIND, jit=jax.jit)


@RANKS
@SEEDS
def test_max_unpool(rank, seed):
    trial = Trial(rank, seed)
    size, geometry = trial.window()
    del geometry["ceil_mode"]
    kernel, stride = geometry["kernel_size"], geometry["stride"] or geometry["kernel_size"]
    if trial.flip():
        output_size = size
    else:
        # The windows end flush with the input, so that the default size is the right one.
        output_size = None
        covered = np.multiply(trial.draw(1, 3), stride) + kernel
        size = tuple((covered - 2 * np.array(geometry["padding"])).tolist())
    pools = trial.functions("max_pool{}d_with_indices", **geometry)
    unpools = trial.functions("max_unpool{}d", **geometry, output_size=output_size)
    ours, theirs = (lambda x, side=side: unpools[side](*pools[side](x)) for side in range(2))
    # Overlapping windows repeat indices, and there torch's gradient is not the derivative.
    disjoint = np.greater_equal(stride, kernel).all()
    trial.compare(ours, theirs, size, EVERY_KIND, gradient=disjoint)


@RANKS
@SEEDS
def test_avg_pool(rank, seed):
    trial = Trial(rank, seed)
    size, geometry = trial.window()
    geometry["count_include_pad"] = trial.flip()
    if rank > 1 and seed % 4 == 3:
        geometry["divisor_override"] = int(trial.rng.choice([-2, 1, 7]))
    trial.compare(*trial.functions("avg_pool{}d", **geometry), size, EVERY_KIND, rtol=1e-5)


@RANKS
@SEEDS
def test_lp_pool(rank, seed):
    trial = Trial(rank, seed)
    size, geometry = trial.window()
    del geometry["padding"]
    if rank == 1:
        (geometry["kernel_size"],) = geometry["kernel_size"]
    p, kinds = [
        (2, (smooth, tied)),
        (1, (smooth, tied)),
        (math.inf, (smooth, tied, lowest)),
        (1.5, (positive,)),
        (3, (positive,)),
    ][(seed + rank) % 5]
    functions = trial.functions("lp_pool{}d", norm_type=p, **geometry)
    trial.compare(*functions, size, kinds, rtol=1e-5)


@pytest.mark.parametrize("p", [1, 2, 3, 1.5, math.inf])
def test_lp_pool_values_on_any_data_and_a_partial_window(p):
    """Values alone, since many are NaN, which has no derivative."""
    trial = Trial(1, 0)
    functions = trial.functions("lp_pool{}d", norm_type=p, kernel_size=3, ceil_mode=True)
    trial.compare(*functions, (31,), EVERY_KIND, rtol=1e-4, gradient=False)


def adaptive_sizes(trial):
    """Returns an input size and an output size that may be smaller, larger, a divisor or None."""
    size, output_size = trial.draw(1, 14 - 3 * trial.rank), trial.draw(1, 8 - trial.rank)
    if trial.rank > 1 and trial.rng.random() < 0.3:
        output_size = (None, *output_size[1:])
    return size, output_size


@RANKS
@SEEDS
def test_adaptive_avg_pool(rank, seed):
    trial = Trial(rank, seed)
    size, output_size = adaptive_sizes(trial)
    functions = trial.functions("adaptive_avg_pool{}d", output_size=output_size)
    trial.compare(*functions, size, EVERY_KIND, rtol=1e-5)


@RANKS
@SEEDS
def test_adaptive_max_pool(rank, seed):
    trial = Trial(rank, seed)
    size, output_size = adaptive_sizes(trial)
    functions = trial.functions(
        "adaptive_max_pool{}d", output_size=output_size, return_indices=True
    )
    trial.compare(*functions, size, EVERY_KIND)


@pytest.mark.parametrize("rank", [2, 3])
@SEEDS
def test_fractional_max_pool(rank, seed):
    trial = Trial(rank, seed)
    kernel, size = trial.draw(1, 3), trial.draw(7, 13)
    if seed % 2:
        target = {"output_ratio": tuple(trial.rng.uniform(0.2, 0.6, rank).tolist())}
    else:
        # In 3-D, torch refuses the largest output that fits.
        target = {"output_size": trial.draw(1, np.subtract(size, kernel) + (rank == 2))}
    samples = trial.rng.random((*trial.batch, CHANNELS, rank), np.float32)
    flat = samples.reshape(-1, CHANNELS, rank)
    torch_samples = torch.tensor(flat[..., ::-1].copy() if rank == 2 else flat)
    ours, theirs = trial.functions(
        "fractional_max_pool{}d", kernel_size=kernel, return_indices=True, **target
    )
    trial.compare(
        lambda x: ours(x, samples=samples),
        lambda x: theirs(x, _random_samples=torch_samples),
        size,
        EVERY_KIND,
    )


@pytest.mark.parametrize("mask_shape", [(2, 3, 4), (3, 1), (), (5, 1, 1, 4)], ids=str)
@pytest.mark.parametrize("value", [1.5, -math.inf, math.nan])
def test_masked_fill(mask_shape, value):
    rng = np.random.default_rng(0)
    x = not_finite(rng, (3, 4, 2)).transpose(2, 0, 1)
    mask = np.asarray(rng.random(mask_shape) < 0.5)
    tensors = torch.tensor(x, requires_grad=True), torch.tensor(value, requires_grad=True)
    want = torch.masked_fill(tensors[0], torch.tensor(mask), tensors[1])
    cotangent = tied(rng, want.shape)
    gradients = torch.autograd.grad(want, tensors, torch.tensor(cotangent))

    _, pullback = jax.vjp(lambda x, value: jaxpool.masked_fill(x, mask, value), x, value)

    got = jaxpool.masked_fill(x, mask, value), *pullback(cotangent)
    for ours, theirs in zip(got, (want.detach(), *gradients), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs.numpy(), strict=True)


@pytest.mark.parametrize("p", [3.0, [[[0.5]], [[2.0]], [[7.5]]]], ids=["shared", "by_channel"])
def test_the_gradients_of_gem(p):
    x, p = np.random.default_rng(0).normal(1, 1, (2, 3, 6, 8)).astype(np.float32), np.float32(p)
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (x, p)]
    powers = torch.nn.functional.avg_pool2d(leaves[0].clamp(min=1e-6) ** leaves[1], 3, 2)
    expected = torch.autograd.grad((powers ** (2 / leaves[1])).sum(), leaves)

    def loss(x, p):
        return (jaxpool.gem_pool(x, 3, 2, axes=(2, 3), p=p) ** 2).sum()

    for ours, theirs in zip(quickly(jax.grad(loss, (0, 1)))(x, p), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 2e-5, 1e-7)
