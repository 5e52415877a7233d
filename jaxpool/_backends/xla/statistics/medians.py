"""Chooses how a median is found: by a sorting network for short windows, or else by bisection."""

from typing import Any

from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.statistics.long_medians import LongMedians
from jaxpool._backends.xla.statistics.short_medians import ShortMedians, fits_a_network
from jaxpool._jobs import Median


def formula(job: Median, *operands: Any) -> Formula[Median]:
    return (ShortMedians if fits_a_network(job.plan) else LongMedians)(job, *operands)
