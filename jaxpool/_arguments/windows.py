"""Extends `plans.fixed` with what only jaxpool's own names take: whole axes, and boundaries."""

from typing import cast

from jax.export import is_symbolic_dim

from jaxpool._arguments import checks, plans
from jaxpool._arguments.shown import shown
from jaxpool._geometry.boundaries import BOUNDARIES, separated
from jaxpool._geometry.windows import Adaptive, Plan, Window, is_whole_axis, resized
from jaxpool._types import Input, Shape

_SYNONYMS = {
    "nearest": "edge",  # SciPy's
    "mirror": "reflect",
    "grid-wrap": "wrap",
    "grid-mirror": "symmetric",
    "grid-constant": "constant",
    "circular": "wrap",  # PyTorch's
    "replicate": "edge",
    "zeros": "constant",
}


def _boundary(entry: object) -> str | None:
    if entry is None:
        return None
    if not isinstance(entry, str):
        raise TypeError(
            f"boundary must be one of {BOUNDARIES} or None, or a sequence with one for each "
            f"pooled axis, got {shown(entry)}"
        )
    name = entry.lower()
    if name in _SYNONYMS:
        raise ValueError(
            f"boundary={shown(entry)} is another library's name; pass "
            f"boundary={_SYNONYMS[name]!r}, as numpy.pad spells it"
        )
    if name not in BOUNDARIES:
        raise ValueError(f"boundary must be one of {BOUNDARIES} or None, got {shown(entry)}")
    return name


@plans.cached_plan
def sliding(
    shape: Shape,
    kernel_size: object,
    stride: object,
    padding: object,
    axes: object,
    dilation: object,
    ceil_mode: object,
    boundary: object = None,
    names: plans.Names = plans.OUR_NAMES,
) -> Plan:
    axes = plans.pooled_axes(shape, axes, names.x)
    given = dict(zip(axes, checks.per_axis("kernel_size", kernel_size, len(axes)), strict=True))
    boundaries = map(_boundary, checks.per_axis("boundary", boundary, len(axes)))
    # A size of None is the axis's length. A size must be a number, so 2 stands in for a symbol.
    lengths = {a: 2 if is_symbolic_dim(shape[a]) else shape[a] for a in axes if given[a] is None}
    sizes = [lengths.get(axis, size) for axis, size in given.items()]
    stand_in = resized(shape, lengths)
    windows = plans.fixed(stand_in, sizes, stride, padding, axes, dilation, ceil_mode, names)
    plan: list[Window | Adaptive] = []
    for window, name in zip(cast(tuple[Window, ...], windows), boundaries, strict=True):
        axis, is_padded = window.axis, (window.low, window.high) != (0, 0)
        if axis in lengths and is_whole_axis(window) and not is_padded:
            plan.append(Adaptive(axis, shape[axis], 1))
            continue
        if axis in lengths:
            plans.concrete_length(shape, axis, names.x)
        plan.append(window._replace(boundary=name if is_padded else None))
    for extension in separated(tuple(plan))[0]:
        what = f"with a boundary and padding={shown(padding)}, the length of axis {extension.axis}"
        checks.fits_int32(what, extension.outputs)
    return tuple(plan)


def plan_for(x: Input, where: Input | None, *window: object) -> Plan:
    """Checks `x` and its mask, and returns the plan that `sliding` makes for its shape."""
    return sliding(checks.shape_of("x", x, where), *window)
