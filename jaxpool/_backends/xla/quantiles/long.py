"""The quantiles of windows of any size, whose derivatives gather and scatter by the picks' places.

Each plane is flattened into one row of an array, and a place is a cell's position in that row.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.quantiles import adding
from jaxpool._backends.xla.quantiles.formula import Quantiles, as_windows
from jaxpool._backends.xla.scatters import gathered
from jaxpool._backends.xla.workarounds import target
from jaxpool._geometry import limits
from jaxpool._geometry.windows import Window
from jaxpool._reductions import Reduction, may_span_devices
from jaxpool._types import Shape, Table

_PIECES = 4  # a CPU's scatter stores its indices and its widened terms, so it takes a few at a time


class LongQuantiles(Quantiles):
    @functools.cached_property
    def windows(self) -> tuple[Window, ...]:
        """Those with one tap come first. That changes no tie, and keeps the last one long."""
        limits.check_places(self.job.plan, len(self.job.q))
        return tuple(sorted(as_windows(self.job.plan), key=lambda window: window.size != 1))

    @property
    def _order(self) -> list[int]:
        """The axes of the planes, then that of `q`, and then the pooled ones."""
        last = [self.job.q_axis, *(window.axis for window in self.windows)]
        return [axis for axis in range(self.x.ndim) if axis not in last] + last

    def rows(self, array: Table, shape: Shape) -> Array:
        """Broadcasts `array` to `shape`, and joins the axes of `q` and of the windows, last.

        It joins the other axes too, unless they may be sharded, since a scatter stores an index
        for each of its axes.
        """
        planes = self.x.ndim - len(self.windows) - 1
        rows = lax.collapse(jnp.broadcast_to(array, shape).transpose(self._order), planes)
        return rows if may_span_devices.value else lax.collapse(rows, 0, planes)

    def from_rows(self, rows: Array, shape: Shape) -> Array:
        return rows.reshape([shape[axis] for axis in self._order]).transpose(
            np.argsort(self._order)
        )

    @property
    def is_nan(self) -> Array:
        return self.masked(self.keys == self.highest, False)

    def counts_and_ranks(
        self, mask: Array | None, is_nan: Array
    ) -> tuple[int | Array, list[Table]]:
        """A window that holds a NaN gets the rank of its last cell, and so picks one."""
        counts = self.counts(mask)
        if not self.may_hold_nan:
            return counts, self.ranks(counts)
        has_nan = self.merger.window_sums(is_nan.astype(np.int32)) > 0
        return counts, [jnp.where(has_nan, counts - 1, rank) for rank in self.ranks(counts)]

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        cells, shape = self.rows(tangent, self.x.shape), self.pooled_shape

        def term(weight: Table, places: Array) -> Array:
            read = gathered(cells, self.rows(places, shape), cells.ndim - 1, "fill")
            return self.from_rows(read, shape) * weight

        return Reduction.SUM.fold(map(term, *self.weights_and_places(residuals)), ())

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        is_cpu = target.value.is_cpu
        add, pieces = (adding.one_by_one, _PIECES) if is_cpu else (adding.by_sorting, 1)

        def step(number: Array, sums: Array) -> Array:
            pair = self.places_and_terms(residuals, cotangent, number // pieces)
            places, terms = (self.rows(each, self.pooled_shape) for each in pair)
            return add(sums, *adding.piece(places, terms, number % pieces, pieces))

        with jax.enable_x64(is_cpu or jax.enable_x64.value):
            # XLA would store the zeros all through the forward pass, unless they waited for it.
            zero = jnp.zeros((), np.float64 if is_cpu else self.wide)
            zero, residuals = self.merger.tuning.materialize((zero, residuals))
            sums = lax.fori_loop(0, self.pick_count * pieces, step, self.rows(zero, self.x.shape))
            return self.from_rows(sums.astype(self.wide), self.x.shape)
