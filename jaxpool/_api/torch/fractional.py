"""`fractional_max_pool{N}d`."""

from jax import Array

from jaxpool._api import calls, overloads
from jaxpool._api.publishing import public
from jaxpool._api.torch.layout import spatial_axes
from jaxpool._api.torch.maxima import max_pool2d
from jaxpool._arguments import checks, operands, plans
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import Plan
from jaxpool._types import Input, Ints, Ratio, WithIndices


def _scaled(length: int, entry: object) -> int:
    ratio = checks.number("output_ratio", entry)
    if not 0 < ratio <= 1 or length * ratio < 1:
        raise ValueError(
            f"output_ratio must be at most 1, and leave at least one of the input's "
            f"{length} elements, got {shown(entry)}"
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
    if output_size is None:  # as in PyTorch, a size overrides a ratio
        if output_ratio is None:
            raise ValueError("give one of output_size and output_ratio, got neither")
        lengths = [plans.concrete_length(input.shape, axis, "input") for axis in axes]
        output_size = list(
            map(_scaled, lengths, checks.per_axis("output_ratio", output_ratio, rank))
        )
    return plans.fractional(input.shape, kernel_size, output_size, axes, "input")


@public(like=max_pool2d)
@overloads.fractional_nd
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
    """PyTorch's fractional max pooling of an image, `(*batch, C, H, W)`::

        y[c, i, j] = max(input[c, taps(i), taps(j)])
        taps(i) = start(i) + arange(kernel_size)

    `start` is defined in `fractional_max_pool`. `key` or `samples` replaces PyTorch's
    `_random_samples`. The winner is chosen as in `max_pool`.

    Shapes:
        The result has the layout of `input`, with `output_size` along the pooled axes.

    Args:
        output_size: The number of windows: an int, or one for each pooled axis.
            `output_size + kernel_size - 1` may not exceed the length of the axis.
        output_ratio: A float of at most 1, or one for each pooled axis. Without `output_size`, a
            length `L` becomes `floor(L * output_ratio)`.
        key: A PRNG key to draw the samples with. Give either this or `samples`.
        samples: Floats in [0, 1), which broadcast to `(*batch, C, 2)`. The last axis is (H, W),
            where PyTorch's is (W, H).

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, u = jnp.arange(10).reshape(1, 1, 10), jnp.array([0.0, 0.5])
        >>> print(jaxpool.fractional_max_pool2d(x, (1, 2), (1, 4), samples=u))
        [[[1 4 6 9]]]
    """
    plan = _plan(2, input, channels_last, kernel_size, output_size, output_ratio)
    samples = operands.samples(input, plan, key, samples)
    return calls.winners(
        "fractional_max_pool2d", input, plan, return_indices, samples=samples, x_name="input"
    )


@public(like=fractional_max_pool2d)
@overloads.fractional_nd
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
    """PyTorch's fractional max pooling of a volume, `(*batch, C, D, H, W)`::

        y[c, i, j, k] = max(input[c, taps(i), taps(j), taps(k)])
        taps(i) = start(i) + arange(kernel_size)

    Args:
        samples: Floats in [0, 1), which broadcast to `(*batch, C, 3)`, in PyTorch's order.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, u = jnp.ones((3, 10, 10, 10)), jnp.array([0.1, 0.5, 0.9])
        >>> jaxpool.fractional_max_pool3d(x, 2, output_ratio=0.75, samples=u).shape
        (3, 7, 7, 7)
    """
    plan = _plan(3, input, channels_last, kernel_size, output_size, output_ratio)
    samples = operands.samples(input, plan, key, samples)
    return calls.winners(
        "fractional_max_pool3d", input, plan, return_indices, samples=samples, x_name="input"
    )
