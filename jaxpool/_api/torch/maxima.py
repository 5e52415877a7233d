"""`max_pool{N}d` and `max_pool{N}d_with_indices`."""

from typing import Literal, overload

from jax import Array

from jaxpool._api import calls
from jaxpool._api.torch.layout import fixed_plan
from jaxpool._types import ExplicitPadding, Input, Ints, WithIndices


# `True` has a default only because it follows others: a call without it matches the first overload.
@overload
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[True] = ...,
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's max pooling of `(*batch, C, L)`. See `max_pool`."""
    plan = fixed_plan(
        "max_pool", 1, input, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return calls.winners("max_pool1d", input, plan, return_indices, x_name="input")


@overload
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[True] = ...,
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's max pooling of `(*batch, C, H, W)`. See `max_pool`."""
    plan = fixed_plan(
        "max_pool", 2, input, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return calls.winners("max_pool2d", input, plan, return_indices, x_name="input")


@overload
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[True] = ...,
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's max pooling of `(*batch, C, D, H, W)`. See `max_pool`."""
    plan = fixed_plan(
        "max_pool", 3, input, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return calls.winners("max_pool3d", input, plan, return_indices, x_name="input")


def max_pool1d_with_indices(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> WithIndices:
    """`max_pool1d` with indices. As in PyTorch, `return_indices` is ignored."""
    return max_pool1d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )


def max_pool2d_with_indices(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> WithIndices:
    """`max_pool2d` with indices. As in PyTorch, `return_indices` is ignored."""
    return max_pool2d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )


def max_pool3d_with_indices(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> WithIndices:
    """`max_pool3d` with indices. As in PyTorch, `return_indices` is ignored."""
    return max_pool3d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )
