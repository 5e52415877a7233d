"""Sums segments of floats with an error that does not grow with their length.

A long segment is first scattered into *parts* of about 16 cells. Those are added up 16 at a time,
then their sums 16 at a time, and so on. The input is still read once, and in its own dtype.

One array holds a row for each segment, followed by the parts of each level in turn.
"""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.scatters import add_rows, read_rows
from jaxpool._backends.xla.tuning import Tuning

_PART = 16
SHORT_SUM = 2 * _PART  # this many float32 terms, added one at a time, lose 1.9e-6 at worst
_LONGEST_AXIS = 2**31 - 1


def _scrambled(length: int) -> Array:
    """Hashes each position to a float in [0, 1), so that no regular ids crowd into one part."""
    bits = lax.iota(np.uint32, length) * np.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x85EBCA6B)
    return (bits >> 8).astype(np.int32).astype(np.float32) * 2.0**-24


def _parts_by_level(length: int) -> list[int]:
    """Returns how many rows each level needs. One is spare, so that no level is empty."""
    longest = _LONGEST_AXIS if is_symbolic_dim(length) else length
    spans = (_PART**level for level in range(1, 8))
    return [length // span + 1 for span in spans if longest >= 2 * span]


def _first_level(tuning: Tuning, ids: Array, sizes: Array, parts: int) -> tuple[Array, Array]:
    """Returns the row that each cell is added to, and the segment that each part belongs to.

    Picture the cells sorted by id, and cut into blocks of 16. Each block is a part, and belongs to
    the segment of its last cell. Sorting is slow, so each cell goes to one of its segment's parts
    at random instead. If the segment has no part, its cells go to its own row.
    """
    count, ends = sizes.size, lax.cumsum(sizes)
    first, stop = (ends - sizes) // _PART, ends // _PART
    starts = jnp.where(first < stop, first + count, lax.iota(np.int32, count))
    starts, choices = tuning.materialize((starts, (stop - first).astype(np.float32)))
    choice = (_scrambled(ids.size) * read_rows(choices, ids)).astype(np.int32)
    rows = jnp.where((ids >= 0) & (ids < count), read_rows(starts, ids) + choice, -1)
    owners = lax.cumsum(add_rows(lax.full((parts,), 0, np.int32), stop, lax.full_like(stop, 1)))
    return rows, jnp.where(owners < count, owners, -1)


def segment_sums(tuning: Tuning, x: Array, ids: Array, sizes: Array) -> Array:
    """Sums `x` by a vector of ids, whose length is symbolic or over `SHORT_SUM`."""
    count, levels = sizes.size, _parts_by_level(ids.size)
    sums = lax.full_like(x, 0, shape=(count + sum(levels), *x.shape[1:]))
    rows, owners = _first_level(tuning, ids, sizes, levels[0])
    sums, start = add_rows(sums, rows, x), count
    for parts, following in itertools.pairwise(levels):
        # Parts are sorted by segment. Each block of 16 makes one part of the next level, for the
        # segment of the block's last part. Its other parts go to their segments' own rows.
        blocks = lax.iota(np.int32, parts) // _PART
        next_owners = read_rows(owners, lax.iota(np.int32, following) * _PART + (_PART - 1))
        rows = jnp.where(owners == read_rows(next_owners, blocks), blocks + (start + parts), owners)
        sums = add_rows(sums, rows, lax.slice_in_dim(sums, start, start + parts))
        owners, start = next_owners, start + parts
    return lax.slice_in_dim(add_rows(sums, owners, sums[start:]), 0, count)
