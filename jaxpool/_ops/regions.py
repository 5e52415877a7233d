"""The operator that pools over boxes."""

from collections.abc import Sequence

import numpy as np
from jax import Array, lax

from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._jobs import Regions
from jaxpool._ops.entry import operator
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


@operator(arrays=2)
def pool(name: str, maps: Sequence[Array], boxes: Array | Sequence[Array], job: Regions) -> Array:
    given = [boxes] if isinstance(boxes, Array) else boxes
    dtypes = (accumulator(mean_dtype(array.dtype)) for array in (*maps, *given))
    dtype = max(dtypes, key=lambda dtype: np.dtype(dtype).itemsize)
    boxes = boxes.astype(dtype) if isinstance(boxes, Array) else _joined(boxes, dtype)
    maps = [each.astype(each.dtype) for each in maps]  # drops a weak type
    return regions(job, *maps, lax.stop_gradient(boxes))[0]
