"""Pooling for JAX: over any axes, under PyTorch's names, and in `jaxpool.flax` under Flax's."""

import sys as _sys

from jaxpool import _catalog as _catalog
from jaxpool import flax as flax
from jaxpool._api.cells import masked_fill, max_unpool, take_winners
from jaxpool._api.extraction import extract_windows
from jaxpool._api.layer import Layer
from jaxpool._api.maxima import max_pool, min_pool
from jaxpool._api.regions import multiscale_roi_align, roi_align, roi_pool
from jaxpool._api.segments import (
    segment_avg_pool,
    segment_logsumexp_pool,
    segment_max_pool,
    segment_min_pool,
    segment_softmax,
    segment_std_pool,
    segment_sum_pool,
    segment_var_pool,
)
from jaxpool._api.shapes import output_lengths, output_shape
from jaxpool._api.sized import adaptive_avg_pool, adaptive_max_pool, fractional_max_pool
from jaxpool._api.statistics import (
    gem_pool,
    logsumexp_pool,
    median_pool,
    quantile_pool,
    std_pool,
    var_pool,
)
from jaxpool._api.sums import avg_pool, blur_pool, lp_pool, sum_pool
from jaxpool._api.torch.adaptive import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from jaxpool._api.torch.averages import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    lp_pool1d,
    lp_pool2d,
    lp_pool3d,
)
from jaxpool._api.torch.fractional import fractional_max_pool2d, fractional_max_pool3d
from jaxpool._api.torch.maxima import (
    max_pool1d,
    max_pool1d_with_indices,
    max_pool2d,
    max_pool2d_with_indices,
    max_pool3d,
    max_pool3d_with_indices,
)
from jaxpool._api.torch.unpool import max_unpool1d, max_unpool2d, max_unpool3d
from jaxpool._api.whole import global_avg_pool, global_max_pool

__version__ = "0.2.0"

__all__ = [
    "Layer",
    "adaptive_avg_pool",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "blur_pool",
    "extract_windows",
    "fractional_max_pool",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "gem_pool",
    "global_avg_pool",
    "global_max_pool",
    "logsumexp_pool",
    "lp_pool",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "masked_fill",
    "max_pool",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "median_pool",
    "min_pool",
    "multiscale_roi_align",
    "output_lengths",
    "output_shape",
    "quantile_pool",
    "roi_align",
    "roi_pool",
    "segment_avg_pool",
    "segment_logsumexp_pool",
    "segment_max_pool",
    "segment_min_pool",
    "segment_softmax",
    "segment_std_pool",
    "segment_sum_pool",
    "segment_var_pool",
    "std_pool",
    "sum_pool",
    "take_winners",
    "var_pool",
]

# Pickles made before 0.2.0 name the private module that defined a function. This package stands in
# for each one that no longer exists. Later pickles name only public modules, so this list is final.
_TORCH = ("", ".adaptive", ".averages", ".fractional", ".maxima", ".unpool")
for _name in (
    *("_masked_fill", "_max_pool", "_output_shape", "_sized_pool", "_sum_pool", "_unpool"),
    *("_api", "_api.cells", "_api.layer", "_api.maxima", "_api.regions", "_api.segments"),
    *("_api.shapes", "_api.sized", "_api.statistics", "_api.sums", "_api.whole"),
    *(package + module for package in ("_torch", "_api.torch") for module in _TORCH),
):
    _sys.modules.setdefault(f"{__name__}.{_name}", _sys.modules[__name__])
