import pytest

from tests.support import routes


@pytest.fixture(autouse=True)
def _needs_kernels():
    if reason := routes.why_not_native():
        pytest.skip(reason)
