"""What every way to find a quantile shares.

Each ranks integer keys, and *picks* the cell of one rank, or of two, from each window. The quantile
is the weighted sum of its picks, so a derivative needs only their places, and the number of cells,
from which the weights follow. Equal cells are ranked in the row-major order of the window.
"""

import abc
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.keys import from_keys, lowest_key, to_keys
from jaxpool._backends.xla.quantiles.interpolation import interpolated, mean
from jaxpool._backends.xla.quantiles.ranks import ranks_and_weights
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.sums import present_cells
from jaxpool._dtypes import is_float
from jaxpool._geometry.bins import real_taps, resolve
from jaxpool._geometry.positions import MOST_POSITIONS
from jaxpool._geometry.windows import Plan, Window, is_whole_axis
from jaxpool._jobs import Quantile
from jaxpool._types import Shape, Table

NOWHERE = np.uint32(2**32 - 1)  # the place of a pick in a window that is empty or holds a NaN


class Picks(NamedTuple):
    keys: list[Array]  # the key of NaN, for a window that holds one
    places: list[Array]  # in uint32, if the job is differentiated
    counts: int | Array  # of each window's cells


def as_windows(plan: Plan) -> tuple[Window, ...]:
    """Returns the plan as `Window`s, without the taps that never touch the input."""
    windows = (
        each if isinstance(each, Window) else Window(each.axis, each.length, 1, each.length, 1)
        for each in plan
    )
    return tuple(window if window.is_symbolic else window.trimmed() for window in windows)


class Quantiles(Formula[Quantile]):
    """The residuals are the counts, and then the places of two picks, which may be the same."""

    @abc.abstractmethod
    def picks(self) -> Picks: ...

    @functools.cached_property
    def windows(self) -> tuple[Window, ...]:
        return as_windows(self.job.plan)

    @property
    def pooled_shape(self) -> Shape:
        return self.job.pooled_shape(self.x.shape)

    @functools.cached_property
    def common_count(self) -> int | None:
        """The number of cells in every window, if there is one number and it is known."""
        count = math.prod(window.size for window in self.windows)
        is_padded = any(w.is_padded and not is_whole_axis(w) for w in self.windows)
        return None if is_padded or self.mask is not None or is_symbolic_dim(count) else count

    @functools.cached_property
    def pick_count(self) -> int:
        """How many cells a window reads. One is enough if each quantile falls on a cell."""
        if self.common_count is None:
            return len(self.job.roundings)
        ranks, _ = ranks_and_weights(self.job, self.common_count, self.x.ndim, self.wide)
        return 1 if np.array_equal(ranks[0], ranks[-1]) else 2

    def ranks(self, counts: int | Array) -> list[Table]:
        return ranks_and_weights(self.job, counts, self.x.ndim, self.wide)[0][: self.pick_count]

    def _pick_weights(self, counts: int | Array) -> list[Table]:
        if self.pick_count == 1:
            return [np.ones((), self.wide)]
        counts = counts if self.common_count is None else self.common_count
        return ranks_and_weights(self.job, counts, self.x.ndim, self.wide)[1]

    def weights_and_places(self, residuals: Sequence[Array]) -> tuple[list[Table], list[Array]]:
        counts, *places = residuals
        return self._pick_weights(counts), places[: self.pick_count]

    def places_and_terms(
        self, residuals: Sequence[Array], cotangent: Array, pick: Array
    ) -> tuple[Array, Array]:
        """Returns where `pick` sends the cotangent, and how much. A loop passes it traced."""
        weight, places = (
            jnp.where(pick == 0, each[0], each[-1]) for each in self.weights_and_places(residuals)
        )
        return places, cotangent * weight

    @functools.cached_property
    def _cells(self) -> Array:
        """`x`, in 32 bits at least."""
        x, word = lax.stop_gradient(self.x), np.float32 if is_float(self.x.dtype) else np.int32
        return x.astype(word) if x.dtype.itemsize < 4 else x

    @functools.cached_property
    def keys(self) -> Array:
        return to_keys(self._cells)

    @property
    def lowest(self) -> Array:
        return lowest_key(self.keys.dtype)

    @property
    def highest(self) -> Array:
        return ~self.lowest

    @property
    def may_hold_nan(self) -> bool:
        """Whether the cells are floats. NaN has the `highest` key, and no float the `lowest`."""
        return is_float(self.x.dtype)

    def counts(self, mask: Array | None) -> int | Array:
        """Returns the number of cells in each window. `mask` is the job's own, or a copy."""
        if self.common_count:
            return self.common_count
        plan, ndim = self.job.plan, self.x.ndim
        fits_int32 = all(w.is_symbolic or w.reach < MOST_POSITIONS for w in self.windows)
        if mask is None and fits_int32:
            counts = math.prod(jnp.asarray(real_taps(w, ndim)[1], np.int32) for w in resolve(plan))
        else:
            mask = lax.full((1,) * ndim, True) if mask is None else mask
            counts = self.merger.window_sums(present_cells(mask, plan, np.dtype(np.int32)))
        return self.merger.tuning.materialize(counts)

    def values(self) -> tuple[Array, list[Array]]:
        keys, places, counts = self.picks()
        cells = [from_keys(key, self._cells.dtype) for key in keys]
        if self.x.dtype.itemsize < 4:
            cells = [cell.astype(self.wide) for cell in cells]  # which is exact
        y = cells[0]
        if len(cells) == 2:
            a, b = (cell.astype(self.wide) for cell in cells)
            if self.job.weighs_evenly:
                y = mean(cells[0], cells[1], self.wide)
            else:
                y = interpolated(a, b, *self._pick_weights(counts))
            y = jnp.where(keys[0] == keys[1], a, y)
        y = jnp.where(counts == 0, 0, y).astype(self.job.value_dtype(self.x.dtype))
        if not self.is_differentiated:
            return y, []
        has_none = (counts == 0) | ((keys[0] == self.highest) & self.may_hold_nan)
        places = [jnp.where(has_none, NOWHERE, place) for place in (places[0], places[-1])]
        return y, [jnp.asarray(counts, np.int32), *places]
