"""ONNX's own pooling nodes, which take a batch, channels, and then up to three pooled axes."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from jax.export import is_symbolic_dim

from jaxpool._geometry.windows import Entry, Plan, Window, is_whole_axis
from jaxpool._onnx.tensors import Tensor
from jaxpool._tracing import max_dim

UNFOLDED_ZERO = -0.0  # ONNX Runtime folds a `Pad` of 0.0 into the next pool, and may refuse that
_DILATES_FROM = {"MaxPool": 10, "LpPool": 18, "AveragePool": 19}  # the first opset for each


def _takes(op: str, x: Tensor, plan: Plan) -> bool:
    return len(plan) <= 3 and (x.dtype == np.float32 or op == "MaxPool")


def is_global(op: str, x: Tensor, plan: Plan) -> bool:
    """Whether the node `op`, a global one, can pool `x`."""
    is_missing = op == "GlobalLpPool" and x.graph.opset >= 22  # ONNX Runtime lacks it
    return _takes(op, x, plan) and all(map(is_whole_axis, plan)) and not is_missing


def windows_for(op: str, x: Tensor, plan: Plan) -> Sequence[Window] | None:
    """Returns the plan as fixed windows for the node `op`, or None if that cannot pool `x`."""
    windows = []
    for entry in plan:
        if is_whole_axis(entry) and not is_symbolic_dim(entry.length):
            high = entry.high if isinstance(entry, Window) else 0
            entry = Window(entry.axis, entry.length, 1, entry.length, 1, high=high)
        if not isinstance(entry, Window) or entry.is_mostly_padding:
            return None
        if entry.dilation > 1 and x.graph.opset < _DILATES_FROM[op]:
            return None
        windows.append(entry)
    return windows if _takes(op, x, plan) else None


def _end_padding(window: Window) -> int:
    """Returns the padding that stands in for `ceil_mode`, on which runtimes differ."""
    if window.is_symbolic:
        floor = (window.low + window.length + window.high - window.span) // window.stride + 1
        if max_dim(floor, 1) == window.outputs:
            return window.high
    return cast(int, max_dim(window.overhang, 0))


def pads(windows: Sequence[Window]) -> list[int] | None:
    """Returns the attribute `pads`, or None if a pad is symbolic or as wide as the window."""
    widths = [w.low for w in windows] + [_end_padding(w) for w in windows]
    pairs = zip(widths, [*windows] * 2, strict=True)
    return widths if all(not is_symbolic_dim(n) and n < w.size for n, w in pairs) else None


def padded(x: Tensor, windows: Sequence[Window], fill: float) -> tuple[Tensor, Sequence[Window]]:
    """Returns `x` and its windows, after a `Pad` if a pooling node cannot take the padding."""
    if pads(windows) is not None:
        return x, windows
    x = x.pad({w.axis: (w.low, _end_padding(w)) for w in windows}, fill)
    return x, [w._replace(length=x.shape[w.axis], low=0, high=0) for w in windows]


def attributes(windows: Sequence[Window]) -> dict[str, Any]:
    named = {
        "kernel_shape": [w.size for w in windows],
        "strides": [w.stride for w in windows],
        "pads": pads(windows) or [0, 0] * len(windows),  # None means that `padded` did it
    }
    dilations = [w.dilation for w in windows]
    return named | ({"dilations": dilations} if max(dilations) > 1 else {})


def pool(
    op: str, x: Tensor, plan: Sequence[Entry], with_places: bool = False, **attributes: Any
) -> list[Tensor]:
    """Pools the last axes. Returns the values, and if asked each winner's position in its plane."""
    carried, lengths = x.shape[: -len(plan)], x.shape[-len(plan) :]
    # Only the batch may be empty, so it takes every symbolic length.
    has_channels = len(carried) > 1 and not is_symbolic_dim(carried[-1])
    batch = len(carried) - has_channels
    planes = math.prod(carried[:batch]), math.prod(carried[batch:])
    outputs = [entry.outputs for entry in plan]
    dtypes = [x.dtype, *[np.dtype(np.int64)] * with_places]
    x = x.reshape([*planes, *lengths])
    values, *places = x.graph.node(op, [x], [*planes, *outputs], dtypes, **attributes)
    results = [values, *(each % math.prod(lengths) for each in places)]
    return [each.reshape([*carried, *outputs]) for each in results]
