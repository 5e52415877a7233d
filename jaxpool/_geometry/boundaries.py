"""Boundaries fill the padding with copies of cells, as the modes of `numpy.pad` do."""

import jax.numpy as jnp
from jax import Array

from jaxpool._dtypes import cast_count
from jaxpool._geometry.windows import Extension, Plan, Window
from jaxpool._tracing import max_dim, min_dim

BOUNDARIES = ("wrap", "reflect", "symmetric", "edge", "constant")


def has_boundary(plan: Plan) -> bool:
    return any(isinstance(window, Window) and window.boundary for window in plan)


def separated(plan: Plan) -> tuple[tuple[Extension, ...], Plan]:
    """Returns the extensions that `plan`'s boundaries need, and its windows over their result."""
    extensions, windows = [], []
    for window in plan:
        if isinstance(window, Window) and window.boundary:
            high = min_dim(window.high, max_dim(window.overhang, 0))  # no tap reads the rest
            length = window.low + window.length + high
            extensions.append(
                Extension(window.axis, window.length, length, window.low, window.boundary)
            )
            window = window._replace(length=length, low=0, high=0, boundary=None)
        windows.append(window)
    return tuple(extensions), tuple(windows)


def sources(extension: Extension, places: Array) -> Array:
    """Returns the cell that each of `places` on the extended axis copies, or -1 for a constant."""
    low, length = (cast_count(n, places.dtype) for n in (extension.low, extension.length))
    cells, last = places - low, length - 1
    match extension.boundary:
        case "constant":
            return jnp.where((cells < 0) | (cells > last), -1, cells)
        case "edge":
            return jnp.clip(cells, 0, last)
        case "wrap":
            return cells % length
    # The cells run forwards and backwards by turns.
    skipped = int(extension.boundary == "reflect")
    laps, rest = jnp.divmod(cells, cast_count(max_dim(extension.length - skipped, 1), places.dtype))
    return jnp.where(laps & 1 == 0, rest, last - rest)
