"""Finds the pooled axes in PyTorch's layout, `(*batch, C, *spatial)`, or with channels last."""

from jaxpool._arguments import checks, plans
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import Plan
from jaxpool._types import Axes, Input

_NAMES = plans.Names(x="input")


def spatial_axes(rank: int, input: Input, channels_last: bool) -> Axes:
    ndim = len(checks.shape_of("input", input))
    if ndim <= rank:
        raise ValueError(
            f"input needs a channel axis and {rank} to pool, got shape {input.shape}; add one "
            "with input[None], or use the function that takes axes and needs no channels"
        )
    stop = ndim - checks.flag("channels_last", channels_last)
    return tuple(range(stop - rank, stop))


def refuse_named_padding(padding: object, call: str, rank: int) -> None:
    """Raises if `padding` is a name, and suggests `call`, which is completed with its `axes`.

    Such a call was probably ported from TensorFlow, whose channels come last.
    """
    if isinstance(padding, str):
        last, first = tuple(range(1, rank + 1)), tuple(range(2, rank + 2))
        raise ValueError(
            f"padding must be an int or ints here, as in PyTorch, got {shown(padding)}; "
            f"for a batch with channels last write jaxpool.{call}, axes={last}), "
            f"and with channels first use axes={first}"
        )


def fixed_plan(
    operator: str,
    rank: int,
    input: Input,
    channels_last: bool,
    kernel_size: object,
    stride: object,
    padding: object,
    ceil_mode: object,
    dilation: object = 1,
) -> Plan:
    axes = spatial_axes(rank, input, channels_last)
    if isinstance(padding, str):
        step = kernel_size if stride is None else stride
        call = f"{operator}(x, {shown(kernel_size)}, {shown(step)}, {shown(padding)}"
        refuse_named_padding(padding, call, rank)
    return plans.fixed(input.shape, kernel_size, stride, padding, axes, dilation, ceil_mode, _NAMES)
