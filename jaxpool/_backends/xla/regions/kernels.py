"""Runs a kernel on operands that have one axis of groups and one of boxes, and are not empty."""

import dataclasses
import functools
import math
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.fusion import plain_barrier
from jaxpool._backends.xla.regions.boxes import images
from jaxpool._backends.xla.regions.tuning import RegionTuning
from jaxpool._jobs import Kernel, Regions


def _with_no_cells(job: Regions, x: Array, boxes: Array) -> list[Array]:
    """Returns the results when an array is empty. There may still be boxes, but no real ones."""
    shapes = job.result_shapes(x.shape, boxes.shape)
    if job.is_derivative:
        return [lax.full(shape, 0, x.dtype) for shape in shapes]
    values = jnp.where(images(job.layout, boxes)[2], np.nan, 0).astype(x.dtype)
    values = lax.broadcast_in_dim(values, shapes[0], range(values.ndim))
    return [values, *(lax.full(shape, -1, np.int32) for shape in shapes[1:])]


def flattened(kernel: Kernel, job: Regions, *arrays: Array) -> list[Array]:
    """Returns `kernel(job, *arrays)`, after joining the axes of groups, and those of boxes."""
    inputs, placing = arrays[: job.input_count], arrays[job.input_count :]
    boxes, depth = placing[0], job.layout.groups
    shapes = job.result_shapes(inputs[0].shape, boxes.shape)
    if 0 in (*inputs[0].shape, *shapes[0]):
        return _with_no_cells(job, inputs[0], boxes)
    groups, count = math.prod(boxes.shape[:depth]), math.prod(boxes.shape[depth:-1])

    def by_box(array: Array) -> Array:
        return array.reshape(groups, count, *array.shape[boxes.ndim - 1 :])

    def by_group(array: Array) -> Array:
        return array.reshape(groups, *array.shape[depth:])

    flat = dataclasses.replace(job, layout=job.layout._replace(groups=1))
    placing = tuple(plain_barrier(by_box(each)) for each in placing)  # or XLA would fold constants
    results = kernel(flat, *map(by_box if job.transposed else by_group, inputs), *placing)
    return list(map(jnp.reshape, jax.tree.leaves(results), shapes))


def run(
    forward: Kernel, backward: Kernel | None, tuning: RegionTuning, job: Regions, *arrays: Array
) -> list[Array]:
    kernel = cast(Kernel, backward if job.transposed else forward)
    return flattened(functools.partial(kernel, tuning), job, *arrays)
