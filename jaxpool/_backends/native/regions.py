"""The kernels of `Regions`, as calls to the library. XLA still works out where the boxes lie."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.regions.boxes import Placed, place
from jaxpool._backends.xla.regions.kernels import flattened
from jaxpool._backends.xla.regions.samples import samples_of
from jaxpool._backends.xla.regions.winners import bins_of
from jaxpool._dtypes import rounded
from jaxpool._jobs import Kernel, RegionAverage, RegionCollect, Regions, RegionWinners
from jaxpool._tracing import ShapedArray

_JOBS = "average", "spread", "find", "send back"  # as the library numbers them
_LIKELY_TAPS = 16  # in a bin


def _job_name(job: Regions) -> str | None:
    if type(job) is RegionAverage:
        return "spread" if job.transposed else "average"
    if type(job) is RegionCollect and job.transposed:
        return "send back"
    return "find" if type(job) is RegionWinners else None


def _guide(job: Regions, placed: Placed) -> Array:
    """Returns each box's `Samples`, or the `Edges` of its bins, as `src/regions.h` has them."""
    axes = zip(placed.extents, job.layout.output_size, strict=True)
    if isinstance(job, RegionAverage):
        return jnp.concatenate([a for axis in axes for a in samples_of(job, *axis)[:-1]], 2)
    return jnp.concatenate([jnp.stack(bins_of(*axis, placed.is_real), -1) for axis in axes], 3)


def _moves_channels(job: Regions, name: str, boxes: int, channels: int) -> bool:
    """Whether to transpose arrays that have channels first, so that vectors can hold channels."""
    if job.layout.channels_last or channels < 8 or name == "send back":
        return False
    return boxes * math.prod(job.layout.output_size) * _LIKELY_TAPS > sum(job.layout.cells())


def _run(instruction_set: int, name: str, job: Regions, *arrays: Array) -> list[Array]:
    inputs, (boxes, *offsets) = arrays[: job.input_count], arrays[job.input_count :]
    layout, first, placed = job.layout, inputs[0], place(job.layout, boxes)
    groups, channels = first.shape[0], first.shape[layout.channel_axis]
    moves = _moves_channels(job, name, boxes.shape[1], channels)

    def flat(array: Array) -> Array:
        return (jnp.moveaxis(array, -3, -1) if moves else array).reshape(groups, -1)

    def shaped(array: Array, shape: Sequence[int]) -> Array:
        if not moves:
            return array.reshape(shape)
        return jnp.moveaxis(array.reshape(*shape[:-3], *shape[-2:], channels), -1, -3)

    bad = 0 if job.is_derivative else -1
    kinds = jnp.where(placed.is_invalid, bad, placed.is_real.astype(np.int32))
    numbers = jnp.stack([placed.origin, *(extent.length for extent in placed.extents), kinds], -1)
    cells = jnp.concatenate([flat(rounded(x).astype(np.float32)) for x in inputs], 1)
    shapes = job.result_shapes(first.shape, boxes.shape)
    sizes = [math.prod(shape[1:]) for shape in shapes]
    # The gradients of all the maps are one array, to which the library adds.
    zeros = [lax.full((groups, sum(sizes)), 0, np.float32)] if job.transposed else []
    types = [jax.ShapeDtypeStruct((groups, sizes[0]), t) for t in job.result_dtypes(cells.dtype)]
    call = jax.ffi.ffi_call(
        "jaxpool_regions", zeros or types, input_output_aliases={3: 0} if zeros else {}
    )
    results = call(
        numbers,
        offsets[0] if offsets else _guide(job, placed),
        cells,
        *zeros,
        instruction_set=np.int64(instruction_set),
        sizes=np.array([*layout.output_size, channels], np.int64),
        job=np.int64(_JOBS.index(name)),
        channels_last=layout.channels_last or moves,
    )
    results = lax.split(results[0], sizes, 1) if job.transposed else results
    triples = zip(results, shapes, job.result_dtypes(first.dtype), strict=True)
    return [shaped(result, shape).astype(dtype) for result, shape, dtype in triples]


def kernel_for(job: Regions, arrays: Sequence[ShapedArray], instruction_set: int) -> Kernel | None:
    """Returns the kernel for `job`, or None. `arrays` are its operands, then its results."""
    name = _job_name(job)
    if name is None or any(array.dtype.itemsize > 4 for array in arrays):
        return None
    return functools.partial(flattened, functools.partial(_run, instruction_set, name), job)
