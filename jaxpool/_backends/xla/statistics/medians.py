"""The median: a sorting network finds it in a short window, and bisection in a long one.

Of `n` cells, those of ranks `(n - 1) // 2` and `n // 2` are the *middles*, and the median is their
mean. So its slope is 1/2 in each middle, or 1 if they are one cell, and the residuals need only say
where they are. Equal cells are ranked in the row-major order of the window.
"""

from typing import Any

from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.statistics.long_medians import LongMedians
from jaxpool._backends.xla.statistics.short_medians import ShortMedians, fits_a_network
from jaxpool._jobs import Median


def formula(job: Median, *operands: Any) -> Formula[Median]:
    return (ShortMedians if fits_a_network(job.plan) else LongMedians)(job, *operands)
