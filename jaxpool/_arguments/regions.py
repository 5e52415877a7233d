"""Checks feature maps and boxes, and describes a call on regions as a `Layout`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim

from jaxpool._arguments import checks
from jaxpool._arguments.shown import shown
from jaxpool._dtypes import is_float
from jaxpool._geometry.regions import LONGEST_SIDE, Layout, Map
from jaxpool._jobs import RegionAverage
from jaxpool._ops.entry import computed_dtype
from jaxpool._types import Boxes, DType, HostArray, Input, Shape

_MOST_SAMPLES = 2**14  # along each axis of a bin, whose taps are numbered in 32 bits
_MOST_BINS = 2**15  # along each axis, so that the square fits 32 bits
_SCALES = 2.0**-64, 2.0**64


def scale(name: str, value: object) -> float:
    number = checks.number(name, value)
    if not _SCALES[0] <= number <= _SCALES[1]:
        raise ValueError(f"{name} must be above 0, from 2**-64 to 2**64, got {shown(value)}")
    return number


def averaging(name: str, layout: Layout, sampling_ratio: object, aligned: object) -> RegionAverage:
    ratio = checks.integer("sampling_ratio", sampling_ratio)
    if ratio > _MOST_SAMPLES:
        raise ValueError(
            f"sampling_ratio must be at most {_MOST_SAMPLES}, got {shown(ratio)}; "
            "-1 takes about one sample for each element"
        )
    aligned = checks.flag("aligned", aligned)
    return RegionAverage(name, layout, ratio if ratio > 0 else None, aligned)


def _sides(name: str, x: Input, channels_last: bool) -> tuple[int, int]:
    shape = checks.shape_of(name, x)
    if not is_float(x.dtype):
        raise TypeError(f"{name} must hold floats, got {x.dtype}; pass {name}.astype(jnp.float32)")
    if len(shape) != 4:
        axes = "(N, H, W, C)" if channels_last else "(N, C, H, W)"
        raise ValueError(
            f"{name} must have the shape {axes}, got {shown(shape)}; "
            f"for one image pass {name}[None], and for more axes use jax.vmap"
        )
    height, width = shape[1:3] if channels_last else shape[2:]
    if not all(is_symbolic_dim(side) or 0 < side <= LONGEST_SIDE for side in (height, width)):
        raise ValueError(
            f"{name} must have a height and a width from 1 to {LONGEST_SIDE}, got the shape "
            f"{shape} with channels_last={channels_last}"
        )
    return height, width


def one_map(x: Input, spatial_scale: object, channels_last: bool) -> tuple[Map, ...]:
    return (Map(*_sides("input", x, channels_last), scale("spatial_scale", spatial_scale)),)


def _levels(spatial_scales: object, count: int) -> range:
    given = checks.entries("spatial_scales", spatial_scales)
    scales = [scale("spatial_scales", each) for each in given]
    if len(scales) != count:
        raise ValueError(
            f"spatial_scales must have an entry for each of the {count} maps in features, "
            f"got {shown(spatial_scales)}"
        )
    finest = -round(math.log2(scales[0]))
    levels = range(finest, finest + count)
    if scales != [2.0**-level for level in levels]:
        raise ValueError(
            "spatial_scales must be successive powers of a half, finest first, as in "
            f"(1 / 4, 1 / 8, 1 / 16), got {shown(spatial_scales)}"
        )
    return levels


def pyramid(
    features: Sequence[Input],
    spatial_scales: object,
    canonical_scale: object,
    canonical_level: object,
    channels_last: bool,
) -> tuple[Map, ...]:
    if not isinstance(features, list | tuple):
        advice = "list(features.values())" if isinstance(features, Mapping) else "a list"
        raise TypeError(
            f"features must be a list or tuple of maps, finest first, got {shown(features)}; "
            f"pass {advice}"
        )
    if not features:
        raise ValueError("features must hold at least one map, got none")
    sides = [_sides(f"features[{i}]", x, channels_last) for i, x in enumerate(features)]
    if len({computed_dtype(x) for x in features}) > 1:
        dtypes = [str(x.dtype) for x in features]
        raise TypeError(f"features must share one dtype, got {shown(dtypes)}; cast them")
    if len({(x.shape[0], x.shape[3 if channels_last else 1]) for x in features}) > 1:
        raise ValueError(
            "features must share their numbers of images and of channels, got the shapes "
            f"{shown([x.shape for x in features])} with channels_last={channels_last}"
        )
    side = scale("canonical_scale", canonical_scale)
    canonical = checks.integer("canonical_level", canonical_level)

    def least_area(level: int) -> float:
        steps = min(max(level - canonical, -400), 400)  # so that the power fits a float
        return float((side * 2 ** (steps - 1e-6)) ** 2)

    levels = _levels(spatial_scales, len(features))
    return tuple(
        Map(*each, 2.0**-level, least_area(level))
        for each, level in zip(sides, levels, strict=True)
    )


def _check_values(
    name: str, boxes: HostArray, kept: HostArray, dtype: DType, images: int, source: str
) -> None:
    def refuse(is_bad: HostArray, rule: str) -> None:
        if (is_bad := is_bad & kept).any():
            place = np.argwhere(is_bad)[0].tolist()
            raise ValueError(f"{name}{place} is {shown(boxes[*place].tolist())}, but {rule}")

    with np.errstate(over="ignore", invalid="ignore"):
        is_finite = np.isfinite(boxes[..., -4:].astype(dtype).astype(float)).all(-1)
    if boxes.shape[-1] == 5:
        numbers = boxes[:, 0].astype(float)
        is_image = (numbers == np.floor(numbers)) & (numbers >= -1)
        is_image &= numbers < (math.inf if is_symbolic_dim(images) else images)
        refuse(
            ~is_image,
            f"it must begin with the number of one of the {images} images of {source}, from 0, "
            "or with -1 if it only fills the shape",
        )
        is_finite |= numbers == -1
    refuse(~is_finite, f"its coordinates must be finite in {dtype}")


def _checked_boxes(name: str, boxes: Input, mask: Input | None, images: int, source: str) -> Input:
    if not (is_float(boxes.dtype) or jnp.issubdtype(boxes.dtype, jnp.integer)):
        raise TypeError(f"{name} must hold real numbers, got {boxes.dtype}")
    checks.fits_int32(f"the number of boxes in {name}", boxes.shape[-2])
    if isinstance(boxes, np.ndarray) and boxes.dtype.kind in "iu" and boxes.dtype.itemsize == 8:
        boxes = boxes.astype(float)  # JAX would wrap these into 32 bits
    kept = np.asarray(True) if mask is None else checks.on_the_host(mask)
    if kept is not None and (values := checks.on_the_host(boxes)) is not None:
        _check_values(name, values, kept, computed_dtype(boxes), images, source)
    return boxes


def _mask(name: str, where: Any, shape: Shape) -> Input | None:
    if where is None:
        return None
    mask = checks.mask(name, where)
    if mask.shape != shape:
        raise ValueError(
            f"{name} must have a bool for each box, in shape {shape}; got {mask.shape}"
        )
    return mask


def _masks(where: Any, counts: list[int]) -> list[Input | None]:
    """Returns a mask for each image's boxes, from a list of masks or from one for all the boxes."""
    if not isinstance(where, list | tuple):
        if (mask := _mask("where", where, (sum(counts),))) is None:
            return [None] * len(counts)
        with jax.ensure_compile_time_eval():  # so that a concrete mask stays so
            return [*lax.split(mask, counts)]
    if len(where) != len(counts) or any(each is None for each in where):
        raise ValueError(
            f"where must have a mask for each of {len(counts)} images, got {shown(where)}"
        )
    return [_mask(f"where[{i}]", each, (counts[i],)) for i, each in enumerate(where)]


def _boxes(boxes: Boxes, where: Boxes | None, images: int, source: str) -> tuple[Any, Any]:
    """Returns the checked boxes and their mask. Both are arrays, or both are lists."""
    forms = (
        "(K, 5) with each image's number first, or (N, K, 4), or be a list of N arrays (K, 4), "
        f"for the N = {images} images of {source}"
    )
    if not isinstance(boxes, list | tuple):
        checks.array("boxes", boxes)
        shape = cast(Input, boxes).shape
        is_by_image = shape[:1] == (images,) and shape[2:] == (4,)
        if shape[1:] != (5,) and not is_by_image:
            advice = "; for one image pass boxes[None] or [boxes]" * (shape[1:] == (4,))
            raise ValueError(f"boxes must have the shape {forms}; got {shown(shape)}{advice}")
        mask = _mask("where", where, shape[:-1])
        return _checked_boxes("boxes", cast(Input, boxes), mask, images, source), mask
    if boxes and not any(isinstance(each, checks.ARRAY_TYPES) for each in boxes):
        raise TypeError(
            f"boxes must be an array or a list of arrays, got {shown(boxes)}; "
            "convert it, or each image's boxes, with jnp.asarray"
        )
    for i, each in enumerate(boxes):
        checks.array(f"boxes[{i}]", each)
    shapes = [each.shape for each in boxes]
    if len(boxes) != images or any(shape[1:] != (4,) for shape in shapes):
        raise ValueError(f"boxes must have the shape {forms}; got a list of {shown(shapes)}")
    masks = _masks(where, [shape[0] for shape in shapes])
    pairs = enumerate(zip(boxes, masks, strict=True))
    checked = [_checked_boxes(f"boxes[{i}]", *pair, images, source) for i, pair in pairs]
    return checked, masks if boxes and where is not None else None


def layout(
    source: str,
    maps: tuple[Map, ...],
    images: int,
    boxes: Boxes,
    where: Boxes | None,
    output_size: object,
    channels_last: bool,
) -> tuple[Layout, Boxes, Boxes | None]:
    """Returns the layout, the boxes and their mask. `source` names the argument with the maps."""
    sizes = checks.positive_per_axis("output_size", output_size, 2)
    if max(sizes) > _MOST_BINS:
        raise ValueError(f"output_size must be at most {_MOST_BINS}, got {shown(output_size)}")
    checked, mask = _boxes(boxes, where, images, source)
    is_grouped = not isinstance(checked, list) and checked.ndim == 3
    result = Layout(maps, None if is_grouped else images, sizes, channels_last, int(is_grouped))
    checks.fits_int32(f"the number of elements in a channel of {source}", sum(result.cells()))
    return result, checked, mask
