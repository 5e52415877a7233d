"""Pooling over regions of interest, under torchvision's names."""

from collections.abc import Sequence
from typing import SupportsFloat, SupportsIndex

from jax import Array

from jaxpool._api.publishing import public
from jaxpool._arguments import checks
from jaxpool._arguments import regions as arguments
from jaxpool._jobs import RegionWinners
from jaxpool._ops import regions
from jaxpool._types import Boxes, Input, Ints


@public()
def roi_align(
    input: Input,
    boxes: Boxes,
    output_size: Ints,
    spatial_scale: SupportsFloat = 1.0,
    sampling_ratio: SupportsIndex = -1,
    aligned: bool = False,
    *,
    channels_last: bool = False,
    where: Boxes | None = None,
) -> Array:
    """Cuts each box into bins, and averages a grid of interpolated samples in each::

        y[i] = mean(sample(a + (i + (arange(g) + 0.5) / g) * w / O))
        a = x1 * spatial_scale - (0.5 if aligned else 0)
        w = (x2 - x1) * spatial_scale, but at least 1 unless aligned
        g = sampling_ratio if sampling_ratio > 0 else ceil(w / O)

    The formula holds for the `O` bins along the width, and likewise along the height. `sample`
    interpolates linearly between the elements of the box's feature map. It is 0 below -1 and above
    `W`, and otherwise clamps to the map. A bin with no samples is 0. From He et al., "Mask R-CNN"
    (2017).

    Shapes:
        `(N, C, H, W)` becomes `(K, C, *output_size)` for `K` boxes in all, or
        `(N, K, C, *output_size)` for boxes of shape `(N, K, 4)`.

    Args:
        input: The feature maps, which are floats.
        boxes: Corners `x1, y1, x2, y2`, which may be traced and get no gradient. They are `(K, 5)`
            with each image's number first, a list of `(K, 4)` for each image, or `(N, K, 4)`. A box
            of image -1 is a placeholder, and gives zeros.
        output_size: The number of bins along each side, or a pair of height and width.
        spatial_scale: What to multiply the corners by, such as 1 / 16 for a map of stride 16.
        sampling_ratio: The number of samples along each axis of a bin. Unless it is above 0, a box
            takes as many as its bins are long, rounded up.
        aligned: Whether element `i` covers `[i, i + 1]`, as a pixel does. Otherwise its centre is
            at `i`, and a box is at least one element long.
        channels_last: Whether `C` is the last axis, in both the maps and the result.
        where: A bool for each box, of shape `(K,)` or `(N, K)`, or a list like that of `boxes`. A
            box where it is false gives zeros and no gradient, whatever its corners.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, boxes = jnp.arange(16.0).reshape(1, 1, 4, 4), jnp.array([[0, 1, 0, 4, 2]])
        >>> print(jaxpool.roi_align(x, boxes, (1, 3), aligned=True))
        [[[[3. 4. 5.]]]]
    """
    last = checks.flag("channels_last", channels_last)
    maps = arguments.one_map(input, spatial_scale, last)
    layout, *operands = arguments.layout(
        "input", maps, input.shape[0], boxes, where, output_size, last
    )
    job = arguments.averaging("roi_align", layout, sampling_ratio, aligned)
    return regions.pool(job.name, [input], *operands, job)


@public(like=roi_align)
def roi_pool(
    input: Input,
    boxes: Boxes,
    output_size: Ints,
    spatial_scale: SupportsFloat = 1.0,
    *,
    channels_last: bool = False,
    where: Boxes | None = None,
) -> Array:
    """Rounds each box to whole elements, and takes the maxima of its adaptive bins::

        y[i] = max(input[a + arange(floor(i * w / O), ceil((i + 1) * w / O))])
        a = round(x1 * spatial_scale)
        w = max(round(x2 * spatial_scale) - a + 1, 1)

    The formula holds for the `O` bins along the width, and likewise along the height. Halves round
    away from zero. Positions off the map are left out, and a bin with none left gives 0. The winner
    is chosen as in `max_pool`. From Girshick, "Fast R-CNN" (2015).

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, boxes = jnp.arange(16.0).reshape(1, 1, 4, 4), jnp.array([[0, 0, 0, 5, 1]])
        >>> print(jaxpool.roi_pool(x, boxes, (1, 3)))
        [[[[5. 7. 0.]]]]
    """
    last = checks.flag("channels_last", channels_last)
    maps = arguments.one_map(input, spatial_scale, last)
    layout, *operands = arguments.layout(
        "input", maps, input.shape[0], boxes, where, output_size, last
    )
    return regions.pool("roi_pool", [input], *operands, RegionWinners("roi_pool", layout))


@public(like=roi_align)
def multiscale_roi_align(
    features: Sequence[Input],
    boxes: Boxes,
    output_size: Ints,
    spatial_scales: Sequence[SupportsFloat] | Input,
    sampling_ratio: SupportsIndex = 2,
    aligned: bool = False,
    *,
    canonical_scale: SupportsFloat = 224,
    canonical_level: SupportsIndex = 4,
    channels_last: bool = False,
    where: Boxes | None = None,
) -> Array:
    """Takes the `roi_align` of each box, on the map of a pyramid that suits its area::

        level = floor(canonical_level + log2(sqrt(area) / canonical_scale) + 1e-6)
        area = (x2 - x1) * (y2 - y1)

    A map's level is `-log2(scale)`, and a box takes the one nearest to its own. A box with no area,
    or turned inside out, takes the finest. From Lin et al., "Feature Pyramid Networks for Object
    Detection" (2017).

    Shapes:
        A list of maps `(N, C, H, W)`, each with its own `H` and `W`, becomes `(K, C, *output_size)`
        for `K` boxes in all, or `(N, K, C, *output_size)` for boxes of shape `(N, K, 4)`.

    Args:
        features: Float maps of the same images, channels and dtype, finest first.
        spatial_scales: What to multiply the corners by for each map: successive powers of a half.
        canonical_scale: The side of the smallest square box that takes `canonical_level`.
        canonical_level: The level of a box whose side is `canonical_scale`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> features = [jnp.full((1, 1, 64, 64), 3.0), jnp.full((1, 1, 32, 32), 4.0)]
        >>> boxes = jnp.array([[0, 0, 0, 223, 224], [0, 0, 0, 224, 224]])
        >>> print(jaxpool.multiscale_roi_align(features, boxes, 1, (1 / 8, 1 / 16)).ravel())
        [3. 4.]
    """
    last = checks.flag("channels_last", channels_last)
    maps = arguments.pyramid(features, spatial_scales, canonical_scale, canonical_level, last)
    images = features[0].shape[0]
    layout, *operands = arguments.layout("features", maps, images, boxes, where, output_size, last)
    job = arguments.averaging("multiscale_roi_align", layout, sampling_ratio, aligned)
    return regions.pool(job.name, list(features), *operands, job)
