"""`adaptive_avg_pool{N}d` and `adaptive_max_pool{N}d`."""

from typing import Literal, overload

from jax import Array

from jaxpool._api import calls
from jaxpool._api.torch.layout import spatial_axes
from jaxpool._arguments import plans
from jaxpool._geometry.windows import Plan
from jaxpool._types import Input, OutputSize, WithIndices


def _plan(rank: int, input: Input, channels_last: bool, output_size: OutputSize) -> Plan:
    axes = spatial_axes(rank, input, channels_last)
    return plans.adaptive(input.shape, output_size, axes, "input")


def adaptive_avg_pool1d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of `(*batch, C, L)`. See `adaptive_avg_pool`."""
    return calls.average("adaptive_avg_pool1d", input, _plan(1, input, channels_last, output_size))


def adaptive_avg_pool2d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of `(*batch, C, H, W)`. See `adaptive_avg_pool`."""
    return calls.average("adaptive_avg_pool2d", input, _plan(2, input, channels_last, output_size))


def adaptive_avg_pool3d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of `(*batch, C, D, H, W)`. See `adaptive_avg_pool`."""
    return calls.average("adaptive_avg_pool3d", input, _plan(3, input, channels_last, output_size))


@overload
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[True],
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of `(*batch, C, L)`. See `adaptive_max_pool`."""
    plan = _plan(1, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool1d", input, plan, return_indices, x_name="input")


@overload
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[True],
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of `(*batch, C, H, W)`. See `adaptive_max_pool`."""
    plan = _plan(2, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool2d", input, plan, return_indices, x_name="input")


@overload
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[True],
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of `(*batch, C, D, H, W)`. See `adaptive_max_pool`."""
    plan = _plan(3, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool3d", input, plan, return_indices, x_name="input")
