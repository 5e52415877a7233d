"""`max_unpool{N}d`."""

from jax import Array
from jax.export import is_symbolic_dim

from jaxpool._api import calls
from jaxpool._api.publishing import public
from jaxpool._api.torch.layout import refuse_named_padding, spatial_axes
from jaxpool._arguments import checks, plans
from jaxpool._arguments.shown import shown
from jaxpool._types import ExplicitPadding, Input, Ints


def _unpool(
    rank: int,
    input: Input,
    channels_last: bool,
    indices: Input,
    kernel_size: Ints,
    stride: Ints | None,
    padding: ExplicitPadding,
    output_size: Ints | None,
) -> Array:
    axes = spatial_axes(rank, input, channels_last)
    checks.array("indices", indices)
    if indices.shape != input.shape:
        raise ValueError(
            f"indices must have the shape of input, {input.shape}, got {indices.shape}"
        )
    refuse_named_padding(padding, "max_unpool(x, indices, output_size=...", rank)
    sizes = checks.positive_per_axis("kernel_size", kernel_size, rank)
    strides = plans.strides(stride, sizes, "stride")
    pairs = plans.padding_pairs(padding, rank)
    if output_size is None:
        output_size = [
            (input.shape[axis] - 1) * step + size - sum(pair)
            for axis, size, step, pair in zip(axes, sizes, strides, pairs, strict=True)
        ]
        if not all(is_symbolic_dim(n) or 0 < n <= checks.INT32_MAX for n in output_size):
            raise ValueError(
                f"kernel_size={shown(sizes)}, stride={shown(strides)} and padding={shown(padding)} "
                f"give an output_size of {shown(output_size)}, but each length must be from 1 to "
                f"the int32 limit of {checks.INT32_MAX}"
            )
    elif len(entries := checks.entries("output_size", output_size)) == input.ndim:
        full = tuple(checks.length("output_size", entry, least=0) for entry in entries)
        if any(full[a] != input.shape[a] for a in range(input.ndim) if a not in axes):
            raise ValueError(
                f"output_size={shown(full)} does not match input, of shape {input.shape}, "
                f"outside the pooled axes {axes}; check channels_last={channels_last}"
            )
        output_size = [full[axis] for axis in axes]
    return calls.unpool(f"max_unpool{rank}d", "input", input, indices, output_size, axes, None)


@public()
def max_unpool2d(
    input: Input,
    indices: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    output_size: Ints | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's unpooling of an image, into zeros of shape `(*batch, C, H, W)`::

        y[c, h, w] = input[c, i, j]
        where indices[c, i, j] == h * W + w

    Repeated and invalid indices are treated as in `max_unpool`. The window's arguments serve only
    to give `output_size` its default, which is right only if the windows fitted the input exactly.

    Shapes:
        `input`, `indices` and the result have the same layout. `indices` is shaped as `input`,
        and the result has `output_size` along the pooled axes.

    Args:
        input: The pooled values, of any dtype.
        indices: The integers that the pooling returned with them.
        kernel_size: The pooling's window size: an int, or one for each pooled axis.
        stride: The pooling's step between windows. `None` means `kernel_size`.
        padding: The pooling's padding, in numbers.
        output_size: The shape from before pooling, or only its pooled lengths. By default a length
            `O` becomes `(O - 1) * stride + kernel_size`, less the padding at both ends.
        channels_last: Whether `C` is the last axis, in `input`, `indices` and the result.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> y, indices = jaxpool.max_pool2d_with_indices(x, 2)
        >>> print(jaxpool.max_unpool2d(y, indices, 2))
        [[[0. 9. 0. 0.]
          [0. 0. 8. 0.]]]
    """
    return _unpool(2, input, channels_last, indices, kernel_size, stride, padding, output_size)


@public(like=max_unpool2d)
def max_unpool1d(
    input: Input,
    indices: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    output_size: Ints | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's unpooling of a sequence, into zeros of shape `(*batch, C, L)`::

        y[c, t] = input[c, i]
        where indices[c, i] == t

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> y, indices = jaxpool.max_pool1d_with_indices(x, 2)
        >>> print(jaxpool.max_unpool1d(y, indices, 2, output_size=x.shape))
        [[0. 5. 0. 4. 0.]]
    """
    return _unpool(1, input, channels_last, indices, kernel_size, stride, padding, output_size)


@public(like=max_unpool2d)
def max_unpool3d(
    input: Input,
    indices: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    output_size: Ints | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's unpooling of a volume, into zeros of shape `(*batch, C, D, H, W)`::

        y[c, d, h, w] = input[c, i, j, k]
        where indices[c, i, j, k] == (d * H + h) * W + w

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> y, indices = jaxpool.max_pool3d_with_indices(x, (2, 2, 1))
        >>> jaxpool.max_unpool3d(y, indices, (2, 2, 1)).tolist()
        [[[[0.0, 9.0], [0.0, 0.0]], [[0.0, 0.0], [8.0, 0.0]]]]
    """
    return _unpool(3, input, channels_last, indices, kernel_size, stride, padding, output_size)
