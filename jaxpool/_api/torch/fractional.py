"""`fractional_max_pool{N}d`."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, overload

from jax import Array

from jaxpool._api import calls
from jaxpool._api.torch.layout import spatial_axes
from jaxpool._arguments import checks, operands, plans
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import Plan
from jaxpool._types import Input, Ints, WithIndices

Ratio: TypeAlias = float | Sequence[float]


def _scaled(length: int, entry: object) -> int:
    ratio = checks.number("output_ratio", entry)
    if not 0 < ratio <= 1 or length * ratio < 1:
        raise ValueError(
            f"output_ratio must be at most 1, and leave at least one of the input's "
            f"{length} cells, got {shown(entry)}"
        )
    return int(length * ratio)


def _plan(
    rank: int,
    input: Input,
    channels_last: bool,
    kernel_size: Ints,
    output_size: Ints | None,
    output_ratio: Ratio | None,
) -> Plan:
    axes = spatial_axes(rank, input, channels_last)
    if output_size is None:  # as in PyTorch, it overrides the ratio
        if output_ratio is None:
            raise ValueError("give one of output_size and output_ratio, got neither")
        lengths = [plans.concrete_length(input.shape, axis, "input") for axis in axes]
        output_size = list(
            map(_scaled, lengths, checks.per_axis("output_ratio", output_ratio, rank))
        )
    return plans.fractional(input.shape, kernel_size, output_size, axes, "input")


@overload
def fractional_max_pool2d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: Literal[False] = False,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> Array: ...
@overload
def fractional_max_pool2d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: Literal[True] = ...,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def fractional_max_pool2d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def fractional_max_pool2d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's fractional max pooling of an image::

        y[c, i, j] = max(input[c, taps(i), taps(j)])
        taps(i) = start(i) + arange(kernel_size)

    The window is the grid of each axis's taps. `start` and the rules are those of
    `fractional_max_pool`. `key` or `samples` replaces PyTorch's `_random_samples`, whose last axis
    is (W, H) where ours is (H, W). With `return_indices` it also gives indices, as
    `max_pool2d_with_indices` does.

    Shapes:
        `(*batch, C, H, W)` becomes `(*batch, C, *output_size)`. Without `output_size`, a length `L`
        becomes `floor(L * output_ratio)`. `channels_last` moves `C` to the end of both. `samples`
        broadcasts to `(*batch, C, 2)`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, u = jnp.arange(10).reshape(1, 1, 10), jnp.array([0.0, 0.5])
        >>> print(jaxpool.fractional_max_pool2d(x, (1, 2), (1, 4), samples=u))
        [[[1 4 6 9]]]
    """
    plan = _plan(2, input, channels_last, kernel_size, output_size, output_ratio)
    samples = operands.samples(input, plan, key, samples)
    return calls.winners(
        "fractional_max_pool2d", input, plan, return_indices, placing=samples, x_name="input"
    )


@overload
def fractional_max_pool3d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: Literal[False] = False,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> Array: ...
@overload
def fractional_max_pool3d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: Literal[True] = ...,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def fractional_max_pool3d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def fractional_max_pool3d(
    input: Input,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    *,
    key: Input | None = None,
    samples: Input | None = None,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's fractional max pooling of a volume::

        y[c, i, j, k] = max(input[c, taps(i), taps(j), taps(k)])
        taps(i) = start(i) + arange(kernel_size)

    The window is the grid of each axis's taps. `start` and the rules are those of
    `fractional_max_pool`. `key` or `samples` replaces PyTorch's `_random_samples`, in the same
    order. With `return_indices` it also gives indices, as `max_pool3d_with_indices` does.

    Shapes:
        `(*batch, C, D, H, W)` becomes `(*batch, C, *output_size)`. Without `output_size`, a length
        `L` becomes `floor(L * output_ratio)`. `channels_last` moves `C` to the end of both.
        `samples` broadcasts to `(*batch, C, 3)`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, u = jnp.ones((3, 10, 10, 10)), jnp.array([0.1, 0.5, 0.9])
        >>> jaxpool.fractional_max_pool3d(x, 2, output_ratio=0.75, samples=u).shape
        (3, 7, 7, 7)
    """
    plan = _plan(3, input, channels_last, kernel_size, output_size, output_ratio)
    samples = operands.samples(input, plan, key, samples)
    return calls.winners(
        "fractional_max_pool3d", input, plan, return_indices, placing=samples, x_name="input"
    )
