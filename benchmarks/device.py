"""Checks every operator on the default device, times the main pools, and writes a short report."""

import argparse
import collections
import contextlib
import importlib.util
import itertools
import os
import pathlib
import sys
import time

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch needs GPU memory too

import jax
import jax.numpy as jnp

import jaxpool
from benchmarks import jax_calls
from benchmarks.cases import NETWORKS, in_both_layouts
from benchmarks.report import OURS, STOCK, print_header, print_row, short
from benchmarks.timing import ON_CPU, ON_GPU, time_each
from tests.hunt.draw import draw_plain
from tests.hunt.search import failure_of
from tests.support.operators import RECORDS

DTYPES = "bfloat16", "float32"
_MOST_TIMING_SECONDS = 240
_TIMED = "VGG block 2", "ResNet stem", "AlexNet pool 1", "GoogLeNet 3a", "YOLO SPPF"
TIMED = [case for name in _TIMED for case in NETWORKS if case.name == name]


def _progress(message):
    print(message, file=sys.stderr, flush=True)


def check_operators(names, seconds):
    """Compares random calls with the oracle, prints the outcome, and returns whether all agreed.

    The operators take turns, and so do the dtypes. Each operator gets one call, and then more
    until `seconds` have passed.
    """
    print("\n### Values, indices and derivatives, against the oracle\n", flush=True)
    deadline, failed, calls = time.monotonic() + seconds, set(), collections.Counter()
    for turn, place in map(divmod, itertools.count(), itertools.repeat(len(names))):
        if turn and time.monotonic() > deadline:
            break
        case = draw_plain(names[place], DTYPES[(turn + place) % len(DTYPES)], turn)
        _progress(f"Checking {case.operator}")
        calls[case.dtype] += 1
        if (failure := failure_of(case)) and case.operator not in failed:
            failed.add(case.operator)
            print(
                f"`{case.operator}` fails:\n\n```\n{failure}\n\n{case.as_program()}```\n",
                flush=True,
            )
    counts = " and ".join(f"{count} calls in {dtype}" for dtype, count in calls.items())
    print(f"{len(names) - len(failed)} of {len(names)} operators agree, over {counts}.")
    return not failed


def _peers():
    """Returns stock JAX, and torch if it is installed and can use this device."""
    peers = {STOCK: jax_calls.stock_jax}
    if importlib.util.find_spec("torch"):
        import torch

        from benchmarks.peers import PEERS

        if ON_CPU or (ON_GPU and torch.cuda.is_available()):
            peers["torch"] = PEERS["torch"]
    return peers


@jax.jit
def _agree(ours, theirs):
    """Compares results loosely, since stock JAX adds in half precision."""
    pairs = zip(ours, theirs, strict=True)
    return jnp.stack([abs(a - b).max() <= 0.05 * abs(a).max() for a, b in pairs]).all()


def time_pools(cases):
    """Prints the times of `cases`, and returns whether jaxpool and stock JAX agreed on them all."""
    peers, all_agree, deadline = _peers(), True, time.monotonic() + _MOST_TIMING_SECONDS
    title = "Value and gradient: how many times as long the others take"
    print_header(title, "Pool", "Case", "Channels", "Dtype", f"{OURS}, ms", *peers, "copy", "Agree")
    for dtype, kind, case in itertools.product(DTYPES, ("max", "avg"), in_both_layouts(cases)):
        if time.monotonic() > deadline:
            print("\nThere was no time left for the other pools.")
            break
        _progress(f"Timing {kind}, {case.name}, channels {case.layout}, {dtype}")
        case, job = case._replace(dtype=dtype), jax_calls.TRAINING
        case = case if ON_CPU else case.larger_than_cache()
        arrays = jax_calls.make_input(case), jax_calls.make_cotangent(case, kind, job)
        makers = {OURS: jax_calls.ours, **peers}
        calls = {name: make(case, kind, job, *arrays) for name, make in makers.items()}
        agree = bool(_agree(calls[OURS].run(), calls[STOCK].run()))
        seconds = time_each(calls | {"copy": jax_calls.copy(job, *arrays)}, rounds=5)
        ours, all_agree = seconds.pop(OURS), all_agree and agree
        ratios = (short(each / ours) for each in seconds.values())
        verdict = "yes" if agree else "**no**"
        print_row(kind, case.name, case.layout, dtype, short(1e3 * ours), *ratios, verdict)
    return all_agree


def report(names, cases, seconds):
    """Prints the whole report, and returns whether every result was right."""
    device = jax.devices()[0]
    print(f"## {device.device_kind}\n\njaxpool {jaxpool.__version__}, JAX {jax.__version__}")
    return all([check_operators(names, seconds), time_pools(cases)])


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.device", description=__doc__)
    parser.add_argument("--minutes", type=float, default=2.5, help="how long to check for")
    parser.add_argument("--output", type=pathlib.Path, default="device-report.md")
    arguments = parser.parse_args()
    names = [name for name in RECORDS if RECORDS[name].draw]
    # The report is written as it goes, so a run that crashes still leaves what it has found.
    with arguments.output.open("w") as file, contextlib.redirect_stdout(file):
        is_right = report(names, TIMED, 60 * arguments.minutes)
    print(f"{arguments.output.read_text()}\nThis report is in {arguments.output}")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
