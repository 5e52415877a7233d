"""Turns a caller's arguments into a checked plan, before anything is traced."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import numpy as np
from jax.errors import InconclusiveDimensionOperation
from jax.export import is_symbolic_dim

from jaxpool._arguments import checks
from jaxpool._arguments.shown import shown
from jaxpool._exporting import for_onnx
from jaxpool._geometry.windows import Adaptive, Fractional, Growth, Plan, Window, ceil_div
from jaxpool._tracing import max_dim, min_dim
from jaxpool._types import Axes, Shape

_PADDING_MODES = ("VALID", "SAME", "SAME_LOWER", "CAUSAL")
_Plan = TypeVar("_Plan")


class Names(NamedTuple):
    """The names that error messages use for the arguments that PyTorch or Flax name otherwise."""

    x: str = "x"
    kernel_size: str = "kernel_size"
    stride: str = "stride"


OUR_NAMES = Names()


def _hashable(value: object, depth: int = 0) -> object:
    """Returns a hashable form of `value` in which 1, 1.0 and True differ, as the checks need."""
    if value is None or type(value) is int:
        return value
    if type(value) in (bool, str, range, Names) or (
        isinstance(value, np.integer) and value.dtype.kind != "m"
    ):
        return type(value), value
    if isinstance(value, tuple | list) and depth < 3:  # the arguments, padding, and a pair in it
        return tuple([item if type(item) is int else _hashable(item, depth + 1) for item in value])
    raise TypeError  # not cached: `value` may have no hash, or change while keeping its hash


def cached_plan(planner: Callable[..., _Plan]) -> Callable[..., _Plan]:
    """Caches `planner(shape, *arguments)`, whose checks cost more than a small eager call."""
    # Each slot is a list, which is empty until the planner has succeeded.
    slots: Callable[..., list[_Plan]] = functools.lru_cache(1024)(lambda *_: [])

    @functools.wraps(planner)
    def lookup(shape: Shape, *arguments: object) -> _Plan:
        try:
            slot = slots(shape, _hashable(arguments), for_onnx.value)
        except TypeError:
            slot = []
        if not slot:
            slot.append(planner(shape, *arguments))
        return slot[0]

    return lookup


def pooled_axes(shape: Shape, axes: object, name: str) -> Axes:
    result = checks.axes("axes", axes, shape, name)
    for axis in result:
        if shape[axis] == 0:
            raise ValueError(
                f"{name} has shape {shown(shape)}, and its pooled axis {axis} has length 0; "
                "only batch and channel axes may be empty"
            )
    return result


def strides(stride: object, sizes: tuple[int, ...], name: str) -> tuple[int, ...]:
    if is_omitted(stride, name):
        return sizes
    return checks.positive_per_axis(name, stride, len(sizes))


def padding_pairs(padding: object, rank: int) -> list[tuple[int, int]]:
    if rank == 1 and len(ends := checks.entries("padding", padding)) == 2:
        raise ValueError(
            f"padding must have one entry for the one pooled axis, got {shown(padding)}; "
            f"to pad its two ends differently, pass padding=[{shown(ends)}]"
        )
    pairs = []
    for entry in checks.per_axis("padding", padding, rank):
        pair = checks.entries("padding", entry) if checks.is_sequence(entry) else (entry, entry)
        if len(pair) != 2:
            raise ValueError(
                f"each entry of padding must be an int or a (low, high) pair, got {shown(padding)}"
            )
        low, high = (checks.integer("padding", cells, least=0) for cells in pair)
        pairs.append((low, high))
    return pairs


def is_omitted(stride: object, name: str) -> bool:
    return stride is None or not checks.entries(name, stride)


def _padding_mode(padding: str, stride: object, names: Names) -> str:
    mode = padding.upper()
    if mode not in _PADDING_MODES:
        raise ValueError(
            f"padding must be one of {_PADDING_MODES}, an int, or an int or a (low, high) pair "
            f"for each axis, got {shown(padding)}"
        )
    if mode != "VALID" and is_omitted(stride, names.stride):
        raise ValueError(
            f"padding={shown(padding)} needs an explicit {names.stride}, got {shown(stride)}: "
            f"frameworks disagree on its default. Pass {names.stride}=1 to keep the length, "
            f"or the value of {names.kernel_size} to tile the input"
        )
    return mode


def _named_padding(mode: str, window: Window) -> tuple[int, int]:
    if mode == "VALID":
        return 0, 0
    if mode == "CAUSAL":
        return window.span - 1, 0
    same = window._replace(outputs=ceil_div(window.length, window.stride))
    total = max_dim(same.overhang, 0)
    low = total // 2 if mode == "SAME" else total - total // 2
    return low, total - low


def _count_outputs(window: Window, ceil_mode: bool) -> int:
    spare = window.length + window.low + window.high - window.span
    if not ceil_mode:
        return spare // window.stride + 1
    last = ceil_div(spare, window.stride)
    valid_starts = ceil_div(window.low + window.length, window.stride)
    # This drops the last window if it starts past the input, with no branch on a symbolic size.
    return cast(int, max_dim(last, min_dim(last + 1, valid_starts)))


def _check_fit(window: Window, ceil_mode: bool, shape: Shape, names: Names) -> None:
    padded = window.length + window.low + window.high
    needed = window.span - (window.stride - 1 if ceil_mode else 0)
    try:
        if padded >= needed:
            return
        advice = (
            f", so no window fits; use a smaller {names.kernel_size} or more padding, "
            "and check that this is an axis that you mean to pool"
        )
    except InconclusiveDimensionOperation:
        if for_onnx.value:  # jax2onnx takes no constraints, so this goes unchecked
            return
        advice = (
            "; show that a window fits by passing "
            f"constraints=['{padded} >= {shown(needed)}'] to jax.export.symbolic_shape"
        )
    spread = f" with dilation {shown(window.dilation)}" if window.dilation > 1 else ""
    grown = f" ({shown(padded)} with padding)" if padded != window.length else ""
    raise ValueError(
        f"{names.kernel_size}={shown(window.size)}{spread} spans {shown(window.span)} "
        f"elements, but axis {window.axis} of {names.x}, of shape {shown(shape)}, "
        f"has {shown(window.length)}{grown}{advice}"
    )


def _padded_windows(
    lengths: dict[int, int],
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
    names: Names,
) -> tuple[list[Window], bool]:
    """Returns the windows, with `outputs` left at 0, and whether padding is SAME or SAME_LOWER."""
    rank = len(lengths)
    sizes = checks.positive_per_axis(names.kernel_size, kernel_size, rank)
    spacings = strides(stride, sizes, names.stride)
    dilations = checks.positive_per_axis("dilation", dilation, rank)
    unpadded = [
        Window(axis, lengths[axis], 0, size, spacing, gap)
        for axis, size, spacing, gap in zip(lengths, sizes, spacings, dilations, strict=True)
    ]
    mode = _padding_mode(padding, stride, names) if isinstance(padding, str) else ""
    pairs = [_named_padding(mode, w) for w in unpadded] if mode else padding_pairs(padding, rank)
    windows = [
        w._replace(low=low, high=high) for w, (low, high) in zip(unpadded, pairs, strict=True)
    ]
    return windows, mode.startswith("SAME")


@cached_plan
def fixed(
    shape: Shape,
    kernel_size: object,
    stride: object,
    padding: object,
    axes: object,
    dilation: object,
    ceil_mode: object,
    names: Names,
) -> Plan:
    lengths = {axis: shape[axis] for axis in pooled_axes(shape, axes, names.x)}
    windows, is_same = _padded_windows(lengths, kernel_size, stride, padding, dilation, names)
    ceil_mode = checks.flag("ceil_mode", ceil_mode)
    plan = []
    for window in windows:
        if is_same:
            outputs = ceil_div(window.length, window.stride)
        else:
            _check_fit(window, ceil_mode, shape, names)
            outputs = _count_outputs(window, ceil_mode)
        checks.fits_int32(
            f"with padding={shown(padding)}, the length of output axis {window.axis}", outputs
        )
        # The bound changes nothing, but JAX cannot always derive it for a symbolic size.
        plan.append(window._replace(outputs=max_dim(outputs, 1)))
    return tuple(plan)


def growth(
    kernel_size: object, stride: object, padding: object, dilation: object, ceil_mode: object
) -> Growth:
    """Returns the rule that gives the number of fixed windows for any length of one axis."""
    (window,), is_same = _padded_windows({0: 1}, kernel_size, stride, padding, dilation, OUR_NAMES)
    rounds_up, step = checks.flag("ceil_mode", ceil_mode), window.stride
    spare = window.low + window.high - window.span + (step - 1) * rounds_up
    # `_count_outputs`, rewritten as `(length + lead) // stride` with a `lead` free of the length.
    lead = max(spare, min(spare + step, window.low + step - 1)) if rounds_up else spare + step
    shortest, lead = (1, step - 1) if is_same else (max(1, -spare), lead)
    windows, rest = divmod(shortest + lead, step)
    checks.fits_int32(f"with padding={shown(padding)}, the shortest output's length", windows)
    return Growth(shortest, windows, shortest + step - rest, step)


def _output_length(entry: object) -> int:
    outputs = checks.integer("output_size", entry, least=1)
    checks.fits_int32("an entry of output_size", outputs)
    return outputs


def concrete_length(shape: Shape, axis: int, name: str) -> int:
    if is_symbolic_dim(shape[axis]):
        raise ValueError(
            f"{name} has shape {shown(shape)}, but these windows need a concrete length "
            f"for pooled axis {axis}; only a kernel_size in numbers, or one window of the whole "
            "axis, takes a symbolic one"
        )
    return shape[axis]


@cached_plan
def adaptive(shape: Shape, output_size: object, axes: object, name: str) -> Plan:
    axes = pooled_axes(shape, axes, name)
    entries = checks.per_axis("output_size", output_size, len(axes))
    plan: list[Window | Adaptive] = []
    for axis, entry in zip(axes, entries, strict=True):
        length = shape[axis]
        outputs = length if entry is None else _output_length(entry)
        if outputs == length:
            plan.append(Window(axis, length, outputs, 1, 1))
        elif is_symbolic_dim(length) and for_onnx.value:  # ONNX places the bins at run time
            plan.append(Adaptive(axis, shape[axis], outputs))
        elif outputs > 1 and concrete_length(shape, axis, name) % outputs == 0:
            plan.append(Window(axis, length, outputs, length // outputs, length // outputs))
        else:
            plan.append(Adaptive(axis, length, outputs))
    return tuple(plan)


@cached_plan
def fractional(
    shape: Shape, kernel_size: object, output_size: object, axes: object, name: str
) -> Plan:
    axes = pooled_axes(shape, axes, name)
    sizes = checks.positive_per_axis("kernel_size", kernel_size, len(axes))
    entries = checks.per_axis("output_size", output_size, len(axes))
    plan = []
    for axis, size, entry in zip(axes, sizes, entries, strict=True):
        length, outputs = concrete_length(shape, axis, name), _output_length(entry)
        if outputs + size - 1 > length:
            raise ValueError(
                f"output_size={outputs} and kernel_size={shown(size)} "
                f"need {shown(outputs + size - 1)} elements, but axis {axis} of {name}, "
                f"of shape {shown(shape)}, has {length}; "
                f"output_size + kernel_size must be at most {length + 1}"
            )
        plan.append(Fractional(axis, length, outputs, size))
    return tuple(plan)
