"""`python -m benchmarks.device` names the device, and tells a wrong result from a right one."""

import jax
import pytest

import jaxpool
from benchmarks import device
from benchmarks.cases import Case

TINY = Case("tiny", (1, 2, 6, 6), 2, 2)


@pytest.fixture(autouse=True)
def _briefly(monkeypatch, unoptimized):
    monkeypatch.setattr(device, "DTYPES", ["float32"])
    monkeypatch.setattr(device, "in_both_layouts", list)
    monkeypatch.setattr(Case, "larger_than_cache", lambda case: case)


def test_a_report_names_the_device_and_times_each_pool(capfd):
    assert device.report(["masked_fill"], [TINY], seconds=0)
    report = capfd.readouterr().out
    assert report.startswith(f"## {jax.devices()[0].device_kind}\n")
    assert "1 of 1 operators agree, over 1 calls in float32" in report
    assert "| stock JAX |" in report
    assert report.count("| tiny |") == report.count("| yes |") == 2


def test_a_wrong_gradient_fails_the_check(monkeypatch, capfd):
    right = jaxpool.masked_fill

    def wrong(x, mask, value):
        return right(jax.lax.stop_gradient(x), mask, value)

    monkeypatch.setattr(jaxpool, "masked_fill", wrong)
    assert not device.check_operators(["masked_fill"], seconds=0)
    assert "`masked_fill` fails" in capfd.readouterr().out


def test_a_timed_pool_that_differs_from_stock_fails(monkeypatch, capfd):
    monkeypatch.setattr(jaxpool, "max_pool", jaxpool.min_pool)
    monkeypatch.setattr(device, "time_each", lambda calls, rounds: dict.fromkeys(calls, 1))
    assert not device.time_pools([TINY])
    assert capfd.readouterr().out.count("**no**") == 1
