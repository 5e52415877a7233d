"""`avg_pool{N}d` and `lp_pool{N}d`."""

from typing import SupportsIndex

from jax import Array

from jaxpool._api import calls
from jaxpool._api.torch.layout import fixed_plan
from jaxpool._types import ExplicitPadding, Input, Ints


def avg_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's average pooling of `(*batch, C, L)`. See `avg_pool`."""
    plan = fixed_plan(
        "avg_pool", 1, input, channels_last, kernel_size, stride, padding, 1, ceil_mode
    )
    return calls.average("avg_pool1d", input, plan, count_include_pad)


def avg_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's average pooling of `(*batch, C, H, W)`. See `avg_pool`."""
    plan = fixed_plan(
        "avg_pool", 2, input, channels_last, kernel_size, stride, padding, 1, ceil_mode
    )
    return calls.average("avg_pool2d", input, plan, count_include_pad, divisor_override)


def avg_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's average pooling of `(*batch, C, D, H, W)`. See `avg_pool`."""
    plan = fixed_plan(
        "avg_pool", 3, input, channels_last, kernel_size, stride, padding, 1, ceil_mode
    )
    return calls.average("avg_pool3d", input, plan, count_include_pad, divisor_override)


def lp_pool1d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of `(*batch, C, L)`.

    Unlike `lp_pool`, a finite `norm_type` takes no absolute value, and scales up a partial window.
    """
    plan = fixed_plan("lp_pool", 1, input, channels_last, kernel_size, stride, 0, 1, ceil_mode)
    return calls.norm("lp_pool1d", input, plan, norm_type, like_torch=True)


def lp_pool2d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of `(*batch, C, H, W)`.

    Unlike `lp_pool`, a finite `norm_type` takes no absolute value, and scales up a partial window.
    """
    plan = fixed_plan("lp_pool", 2, input, channels_last, kernel_size, stride, 0, 1, ceil_mode)
    return calls.norm("lp_pool2d", input, plan, norm_type, like_torch=True)


def lp_pool3d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of `(*batch, C, D, H, W)`.

    Unlike `lp_pool`, a finite `norm_type` takes no absolute value, and scales up a partial window.
    """
    plan = fixed_plan("lp_pool", 3, input, channels_last, kernel_size, stride, 0, 1, ceil_mode)
    return calls.norm("lp_pool3d", input, plan, norm_type, like_torch=True)
