"""The oracle of the functions that move or replace cells."""

import numpy as np

from tests.support.oracle.answers import Answer, axis_list, copy, quietly, widened


def _targets(indices, shape, index_axes):
    """Returns the flat position that each index names in an array of `shape`, or -1."""
    shape, index_axes = np.array(shape), axis_list(index_axes, len(shape))
    targets = np.full(indices.shape, -1)
    for cell in np.ndindex(*indices.shape):
        if indices[cell] >= 0:
            target = np.array(cell)
            target[index_axes] = np.unravel_index(int(indices[cell]), shape[index_axes])
            targets[cell] = np.ravel_multi_index(target, shape)
    return targets


@quietly
def max_unpool(x, indices, *, output_size, axes, index_axes=None, repeated="last"):
    shape = np.array(x.shape)
    shape[axis_list(axes, x.ndim)] = output_size
    targets = _targets(np.broadcast_to(indices, x.shape), shape, index_axes or axes)
    if repeated == "sum":
        taken = copy(np.zeros(shape), targets, 0)
        return Answer(taken.vjp(x).astype(widened(x).dtype).astype(x.dtype), taken.jvp, taken.vjp)
    source = np.full(shape, -1)
    for flat in np.flatnonzero(targets >= 0):
        source.flat[targets.flat[flat]] = flat
    return copy(x, source, 0)


def take_winners(x, indices, *, axes, index_axes=None, empty_value=0):
    shape = np.array(x.shape)
    shape[axis_list(axes, x.ndim)] = 1
    indices = np.broadcast_to(indices, np.broadcast_shapes(shape, indices.shape))
    return copy(x, _targets(indices, x.shape, index_axes or axes), empty_value)


def masked_fill(x, mask, value):
    return copy(x, np.where(mask, -1, np.arange(x.size).reshape(x.shape)), value)
