"""Times several contestants side by side."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

ON_GPU = jax.default_backend() == "gpu"
_SAMPLE_SECONDS = 0.005 if ON_GPU else 0.02
_PAUSE_SECONDS = 0 if ON_GPU else 0.02  # the last contestant's threads spin for a while
_LONG_SECONDS = 0.04  # a longer call needs no warming up, and gets fewer turns


class Call(NamedTuple):
    run: Callable[[], Any]
    wait: Callable[[Any], Any] = jax.block_until_ready


def _seconds_per_call(contestant, calls):
    start = time.perf_counter()
    for call in range(calls):
        result = contestant.run()
        # A GPU's queue is kept full, so that the clock measures the device and not the host.
        if not ON_GPU or call == calls - 1:
            contestant.wait(result)
        del result
    return (time.perf_counter() - start) / calls


def time_each(contestants, rounds=7):
    """The median seconds per call of each. They take turns, so that all meet the same noise."""
    first = {name: _seconds_per_call(contestant, 1) for name, contestant in contestants.items()}
    samples = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            if first[name] > _LONG_SECONDS and len(samples[name]) == max(3, rounds - 4):
                continue
            time.sleep(_PAUSE_SECONDS)
            once = _seconds_per_call(contestant, 1) if first[name] < _LONG_SECONDS else first[name]
            calls = max(1, min(round(_SAMPLE_SECONDS / once), 1000))
            samples[name].append(_seconds_per_call(contestant, calls))
    return {name: statistics.median(times) for name, times in samples.items()}


def compiled(function, *arrays):
    executable = jax.jit(function).lower(*arrays).compile()
    return Call(lambda: executable(*arrays))
