"""The operator that pools over boxes."""

from collections.abc import Sequence

import numpy as np
from jax import Array, lax

from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._jobs import Regions
from jaxpool._ops.entry import chosen, operator
from jaxpool._primitives.regions import regions
from jaxpool._sharding import replicated
from jaxpool._types import DType


def _joined(lists: Sequence[Array], dtype: DType) -> Array:
    """Joins the boxes of all images, with each one's image number in a new first column."""
    numbered = [
        lax.pad(replicated(boxes).astype(dtype), lax.full((), image, dtype), [(0, 0, 0), (1, 0, 0)])
        for image, boxes in enumerate(lists)
    ]
    return lax.concatenate(numbered, 0) if numbered else lax.full((0, 5), 0, dtype)


@operator(arrays=3)
def pool(
    name: str,
    maps: Sequence[Array],
    boxes: Array | Sequence[Array],
    mask: Array | Sequence[Array] | None,
    job: Regions,
) -> Array:
    given = [boxes] if isinstance(boxes, Array) else boxes
    dtypes = (accumulator(mean_dtype(array.dtype)) for array in (*maps, *given))
    dtype = max(dtypes, key=lambda dtype: np.dtype(dtype).itemsize)
    boxes = boxes.astype(dtype) if isinstance(boxes, Array) else _joined(boxes, dtype)
    maps = [each.astype(each.dtype) for each in maps]  # drops a weak type
    if mask is None:
        return regions(job, *maps, lax.stop_gradient(boxes))[0]
    mask = mask if isinstance(mask, Array) else lax.concatenate(list(map(replicated, mask)), 0)

    def or_zeros(array: Array) -> Array:
        return chosen(name, lax.expand_dims(mask, range(mask.ndim, array.ndim)), array, 0)

    # A masked box becomes a point at the origin, which is valid and takes the least work.
    return or_zeros(regions(job, *maps, or_zeros(lax.stop_gradient(boxes)))[0])
