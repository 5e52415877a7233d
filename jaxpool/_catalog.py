"""Registers each type of job, once, with its kernel, its derivative and its ONNX writer."""

from functools import partial

from jaxpool import _jobs as jobs
from jaxpool._backends.xla import (
    averages,
    blur,
    boundaries,
    extraction,
    segments,
    sums,
    unpool,
    winners,
)
from jaxpool._backends.xla.quantiles import choice as quantiles
from jaxpool._backends.xla.regions import average as region_average
from jaxpool._backends.xla.regions import winners as region_winners
from jaxpool._backends.xla.regions.kernels import run as on_regions
from jaxpool._backends.xla.statistics import logsumexp, powers, weighted_variances
from jaxpool._backends.xla.statistics.formula import statistic
from jaxpool._exporting import refuse_derivative
from jaxpool._onnx import cells as onnx_cells
from jaxpool._onnx import regions as onnx_regions
from jaxpool._onnx import segments as onnx_segments
from jaxpool._onnx import statistics as onnx_statistics
from jaxpool._onnx import sums as onnx_sums
from jaxpool._onnx import winners as onnx_winners
from jaxpool._ops.selections import presence_steps
from jaxpool._ops.statistics import max_norm_steps
from jaxpool._ops.winners import boundary_steps
from jaxpool._primitives.derivatives import (
    AT_WINNERS,
    LINEAR,
    OF_SOFTMAX,
    OF_STATISTIC,
    THROUGH_STEPS,
)
from jaxpool._primitives.regions import AT_REGION_WINNERS, LINEAR_IN_MAPS
from jaxpool._registry import REGISTRATIONS, Registration

REGISTRATIONS |= {
    jobs.Winners: Registration(winners.find, AT_WINNERS, onnx_winners.find),
    jobs.BoundaryWinners: Registration(boundary_steps, THROUGH_STEPS, onnx_winners.find),
    jobs.Presence: Registration(presence_steps, THROUGH_STEPS, onnx_winners.presence),
    jobs.Collect: Registration(winners.collect, LINEAR, refuse_derivative),
    jobs.Sum: Registration(sums.total, LINEAR, onnx_sums.total),
    jobs.Average: Registration(averages.average, LINEAR, onnx_sums.average),
    jobs.Blur: Registration(blur.blur, LINEAR, onnx_sums.blur),
    jobs.Extend: Registration(boundaries.extend, LINEAR, onnx_cells.extend),
    jobs.Extract: Registration(extraction.extract, LINEAR, onnx_cells.extract),
    jobs.Unpool: Registration(unpool.unpool, LINEAR, onnx_cells.unpool),
    jobs.SegmentWinners: Registration(segments.find, AT_WINNERS, onnx_winners.find),
    jobs.SegmentCollect: Registration(segments.collect, LINEAR, refuse_derivative),
    jobs.SegmentSum: Registration(segments.total, LINEAR, onnx_segments.total),
    jobs.SegmentAverage: Registration(segments.total, LINEAR, onnx_segments.total),
    jobs.Softmax: Registration(logsumexp.softmax, OF_SOFTMAX, onnx_statistics.softmax),
    jobs.MaxNorm: Registration(max_norm_steps, THROUGH_STEPS, onnx_statistics.max_norm),
    jobs.Norm: Registration(partial(statistic, powers.formula), OF_STATISTIC, onnx_statistics.norm),
    jobs.PowerMean: Registration(
        partial(statistic, powers.formula), OF_STATISTIC, onnx_statistics.power_mean
    ),
    jobs.LogSumExp: Registration(
        partial(statistic, logsumexp.formula), OF_STATISTIC, onnx_statistics.logsumexp
    ),
    jobs.Variance: Registration(
        partial(statistic, weighted_variances.formula), OF_STATISTIC, onnx_statistics.variance
    ),
    jobs.Quantile: Registration(
        partial(statistic, quantiles.formula), OF_STATISTIC, onnx_statistics.quantile
    ),
    jobs.RegionAverage: Registration(
        partial(on_regions, region_average.average, region_average.spread),
        LINEAR_IN_MAPS,
        onnx_regions.align,
    ),
    jobs.RegionWinners: Registration(
        partial(on_regions, region_winners.find, None), AT_REGION_WINNERS, onnx_regions.maxima
    ),
    jobs.RegionCollect: Registration(
        partial(on_regions, region_winners.collect, region_winners.send_back),
        LINEAR_IN_MAPS,
        refuse_derivative,
    ),
}
