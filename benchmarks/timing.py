"""Times several calls side by side."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

ON_GPU = jax.default_backend() == "gpu"
ON_CPU = jax.default_backend() == "cpu"
_SAMPLE_SECONDS = 0.02 if ON_CPU else 0.005
_PAUSE_SECONDS = 0.02 if ON_CPU else 0  # the last call's threads spin for a while
_LONG_SECONDS = 0.04  # a longer call needs no warming up, and gets fewer turns


class Call(NamedTuple):
    """A function to time, and how to wait for its result."""

    run: Callable[[], Any]
    wait: Callable[[Any], Any] = jax.block_until_ready


def _seconds_per_run(call, runs):
    start = time.perf_counter()
    for run in range(runs):
        result = call.run()
        # An accelerator's queue is kept full, so that the clock measures it and not the host.
        if ON_CPU or run == runs - 1:
            call.wait(result)
        del result
    return (time.perf_counter() - start) / runs


def time_each(calls, rounds=7):
    """Returns the median seconds of each call. They take turns, so all meet the same noise."""
    first = {name: _seconds_per_run(call, 1) for name, call in calls.items()}
    samples = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if first[name] > _LONG_SECONDS and len(samples[name]) == max(3, rounds - 4):
                continue
            time.sleep(_PAUSE_SECONDS)
            once = _seconds_per_run(call, 1) if first[name] < _LONG_SECONDS else first[name]
            runs = max(1, min(round(_SAMPLE_SECONDS / once), 1000))
            samples[name].append(_seconds_per_run(call, runs))
    return {name: statistics.median(times) for name, times in samples.items()}


def compiled(function, *arrays):
    executable = jax.jit(function).lower(*arrays).compile()
    return Call(lambda: executable(*arrays))
