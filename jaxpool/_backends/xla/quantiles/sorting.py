"""Picks from long windows by sorting: each window if none overlap, or else each plane."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.quantiles import wavelets
from jaxpool._backends.xla.quantiles.formula import NOWHERE, Picks, as_windows
from jaxpool._backends.xla.quantiles.long import LongQuantiles
from jaxpool._backends.xla.scatters import for_each_row, gathered
from jaxpool._geometry.windows import is_whole_axis
from jaxpool._jobs import Quantile
from jaxpool._types import Fill, Table


def has_disjoint_windows(job: Quantile) -> bool:
    return all(
        is_whole_axis(w)
        or not (w.is_symbolic or w.is_mostly_padding or w.overlaps or w.dilation > 1 or w.size == 0)
        for w in as_windows(job.plan)
    )


class _Sorting(LongQuantiles):
    def _keys_and_places(self) -> tuple[Array, Array]:
        keys = self.rows(self.masked(self.keys, self.highest), self.x.shape)
        return keys, lax.broadcasted_iota(np.uint32, keys.shape, keys.ndim - 1)

    def _joined(self, ranks: list[Table]) -> Array:
        """Returns rows that have the ranks of each pick in turn."""
        return jnp.concatenate([self.rows(each, self.pooled_shape) for each in ranks], -1).astype(
            np.uint32
        )

    def _picked(self, rows: Array, found: Array) -> list[Array]:
        """Reads `rows` where each pick was `found`."""
        axis = rows.ndim - 1
        each_pick = jnp.split(found, self.pick_count, axis)
        return [self.from_rows(gathered(rows, at, axis), self.pooled_shape) for at in each_pick]


class BySorting(_Sorting):
    def _by_window(self, rows: Array, fill: Fill) -> Array:
        """Splits each row into an axis of windows, and one of their taps."""
        planes = rows.shape[:-1]
        cells = rows.reshape(*planes, *(window.length for window in self.windows))
        for axis, window in enumerate(self.windows, len(planes)):
            stride = window.size if window.outputs == 1 else window.stride
            cells = take(cells, [Cut(axis, -window.low, window.outputs * stride)], fill)
            cells = cells.reshape(
                *cells.shape[:axis], window.outputs, stride, *cells.shape[axis + 1 :]
            )
            cells = jnp.moveaxis(
                lax.slice_in_dim(cells, 0, window.size, axis=axis + 1), axis + 1, -1
            )
        taps = lax.collapse(cells, len(planes) + len(self.windows))
        return lax.collapse(taps, len(planes), -1)

    def picks(self) -> Picks:
        counts, ranks = self.counts_and_ranks(self.mask, self.is_nan)
        fills = np.iinfo(self.keys.dtype).max, int(NOWHERE)
        ranked = lax.sort(list(map(self._by_window, self._keys_and_places(), fills)), num_keys=1)
        found = self._joined(ranks)
        windows, taps = (jnp.asarray(n).astype(np.uint32) for n in ranked[0].shape[-2:])
        found += lax.broadcasted_iota(np.uint32, found.shape, found.ndim - 1) % windows * taps
        keys, places = (self._picked(lax.collapse(each, -2), found) for each in ranked)
        return Picks(keys, places, counts)


class ByWavelets(_Sorting):
    def picks(self) -> Picks:
        keys, places = lax.sort(self._keys_and_places(), num_keys=1)
        matrix = for_each_row(functools.partial(wavelets.matrix, self.windows), places)
        # The windows are counted only once the scratch of the matrix is free again.
        matrix, mask, is_nan = self.merger.tuning.materialize((matrix, self.mask, self.is_nan))
        counts, ranks = self.counts_and_ranks(mask, is_nan)
        select = functools.partial(wavelets.select, self.windows)
        found = for_each_row(select, self._joined(ranks), matrix)
        return Picks(self._picked(keys, found), self._picked(places, found), counts)
