"""Each of the CPU's choices of speed has a row in `python -m benchmarks.tuning`."""

import pytest

from benchmarks.tuning import CHANGES
from jaxpool._backends.xla.cpu import CpuTuning
from jaxpool._backends.xla.regions.tuning import CpuRegionTuning


@pytest.mark.parametrize("tuning", [CpuTuning, CpuRegionTuning])
def test_the_benchmark_undoes_every_override(tuning):
    overrides = {name for name in vars(tuning) if not name.startswith("_")}
    assert overrides == {change.name for change in CHANGES.values() if change.owner is tuning}
