"""`python -m jaxpool` reports what it checked, and fails when a result is wrong."""

import pytest

import jaxpool
from jaxpool import __main__ as demo


@pytest.fixture(autouse=True)
def _small_batch(monkeypatch, unoptimized):
    monkeypatch.setattr(demo, "_SHAPE", (2, 12, 12, 4))


def test_it_passes_and_prints_both_timings(capsys):
    assert demo.main() == 0
    printed = capsys.readouterr().out
    assert printed.count("same as stock JAX") == 4
    assert printed.count(" ms") == 2


def test_it_fails_on_a_wrong_result(monkeypatch, capsys):
    unpool = jaxpool.max_unpool2d
    monkeypatch.setattr(jaxpool, "max_unpool2d", lambda *a, **options: -unpool(*a, **options))
    assert demo.main() == 1
    assert "unpooling: DIFFERENT" in capsys.readouterr().out
