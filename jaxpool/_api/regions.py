"""Pooling over regions of interest, under torchvision's names."""

from collections.abc import Sequence
from typing import SupportsFloat, SupportsIndex

from jax import Array

from jaxpool._arguments import checks
from jaxpool._arguments import regions as arguments
from jaxpool._ops import regions
from jaxpool._types import Boxes, Input, Ints


def roi_align(
    input: Input,
    boxes: Boxes,
    output_size: Ints,
    spatial_scale: SupportsFloat = 1.0,
    sampling_ratio: SupportsIndex = -1,
    aligned: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """Cuts each box into bins, and averages a grid of interpolated samples in each.

    From He et al., "Mask R-CNN" (2017). The result is `(K, C, *output_size)`, or for boxes of
    shape `(N, K, 4)`, `(N, K, C, *output_size)`.

    Args:
        input: Floats of shape `(N, C, H, W)`.
        boxes: Corners `x1, y1, x2, y2`, which may be traced and get no gradient. They are
            `(K, 5)` with each image's number first, a list of `(K, 4)` for each image, or
            `(N, K, 4)`. A box of image -1 only fills the shape, and gives zeros.
        output_size: The number of bins, or a pair of height and width.
        spatial_scale: Multiplies the corners, such as 1 / 16 for a map of stride 16.
        sampling_ratio: The samples along each axis of a bin. Unless it is above 0, a box takes
            as many as its bins are long, rounded up.
        aligned: Whether cell `i` covers `[i, i + 1]`, as it does in an image. Otherwise its
            centre is at `i`, and a box is at least one cell long.
        channels_last: Moves `C` to the end of both the input and the result.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, boxes = jnp.arange(16.0).reshape(1, 1, 4, 4), jnp.array([[0, 1, 0, 4, 2]])
        >>> print(jaxpool.roi_align(x, boxes, (1, 3), aligned=True))
        [[[[3. 4. 5.]]]]
    """
    last = checks.flag("channels_last", channels_last)
    maps = arguments.one_map(input, spatial_scale, last)
    layout, boxes = arguments.layout("input", maps, input.shape[0], boxes, output_size, last)
    ratio, aligned = arguments.sampling_ratio(sampling_ratio), checks.flag("aligned", aligned)
    return regions.align("roi_align", [input], boxes, layout, ratio, aligned)


def roi_pool(
    input: Input,
    boxes: Boxes,
    output_size: Ints,
    spatial_scale: SupportsFloat = 1.0,
    *,
    channels_last: bool = False,
) -> Array:
    """Rounds each box to whole cells, and takes the maxima of its adaptive bins.

    From Girshick, "Fast R-CNN" (2015). The arguments are those of `roi_align`, and the winners
    those of `max_pool`. A box includes both of its corners, and a bin off the map gives 0.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, boxes = jnp.arange(16.0).reshape(1, 1, 4, 4), jnp.array([[0, 0, 0, 5, 1]])
        >>> print(jaxpool.roi_pool(x, boxes, (1, 3)))
        [[[[5. 7. 0.]]]]
    """
    last = checks.flag("channels_last", channels_last)
    maps = arguments.one_map(input, spatial_scale, last)
    layout, boxes = arguments.layout("input", maps, input.shape[0], boxes, output_size, last)
    return regions.pool("roi_pool", input, boxes, layout)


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
) -> Array:
    """The `roi_align` of each box, on the map of a pyramid that suits its area.

    From Lin et al., "Feature Pyramid Networks for Object Detection" (2017). A map's level is
    `-log2(scale)`, and a box takes the one nearest to
    `floor(canonical_level + log2(sqrt(area) / canonical_scale) + 1e-6)`. A box with no area, or
    turned inside out, takes the finest.

    Args:
        features: Maps of the same images, channels and dtype, finest first.
        spatial_scales: The `spatial_scale` of each. They are successive powers of a half.
        canonical_scale: The side of the smallest square box that takes `canonical_level`.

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
    layout, boxes = arguments.layout("features", maps, images, boxes, output_size, last)
    ratio, aligned = arguments.sampling_ratio(sampling_ratio), checks.flag("aligned", aligned)
    return regions.align("multiscale_roi_align", list(features), boxes, layout, ratio, aligned)
