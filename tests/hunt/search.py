"""Checks random cases for some minutes, and prints each failure as a program."""

import argparse
import faulthandler
import itertools
import multiprocessing
import os
import re
import textwrap
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tests.hunt.check import check, configure
from tests.hunt.draw import draw
from tests.support.operators import RECORDS

_MOST_SECONDS = 300
_CASES_PER_PROCESS = 100  # compiled programs use up a process's memory maps


def failure_of(case):
    """Returns what is wrong with `case`, or None."""
    faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
    try:
        check(case)
    except Exception as error:
        message = "".join(traceback.format_exception_only(error))
        return message.partition("-" * 20)[0][:1200].strip()  # JAX adds a note under a rule
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None


class _Isolated:
    """Calls `failure_of` in another process, since a fault in XLA may end the process."""

    def __init__(self):
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(
            1, context, configure, (), max_tasks_per_child=_CASES_PER_PROCESS
        )

    def close(self):
        self._pool.shutdown()

    def __call__(self, case):
        try:
            return self._pool.submit(failure_of, case).result()
        except BrokenProcessPool:
            self._start()
            return f"Crash: the process ended, or took over {_MOST_SECONDS} s"


def _simpler(case):
    """Yields, for each thing that `case` adds to a plain call, a function that takes it out."""
    for kind in case.data:
        yield lambda case, kind=kind: case._replace(data=(kind,))
    for field in ("mapping", "sharding", "source", "route", "optimize", "library"):
        yield lambda case, field=field: case._replace(**{field: case._field_defaults[field]})
    yield lambda case: case._replace(passing="argument", symbolic=())
    yield lambda case: case._replace(dtype="float32", x64="off")
    yield lambda case: case._replace(arrays=tuple(a for a in case.arrays if a[0] != "where"))


def shrink(case, failure, attempt):
    """Returns a plainer case that fails with the same kind of error."""

    def kind(failure):
        return failure and re.match(r"[\w.]*", failure)[0]

    for simplify in _simpler(case):
        candidate = simplify(case)
        if candidate == case or not set(candidate.data) <= set(case.data):
            continue
        if kind(found := attempt(candidate)) == kind(failure):
            case, failure = candidate, found
    return case, failure


def main():
    parser = argparse.ArgumentParser("python -m tests.hunt", description=__doc__)
    parser.add_argument("--minutes", type=float, default=5, help="how long to draw new cases")
    parser.add_argument("--seed", type=int, default=0, help="the same seed draws the same cases")
    parser.add_argument("--no-shrinking", action="store_true", help="print failures as drawn")
    parser.add_argument("--operator", choices=RECORDS, metavar="NAME", help="try only this one")
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    attempt, cases, failures = _Isolated(), 0, 0
    deadline = time.monotonic() + 60 * arguments.minutes
    for number in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        case = draw(arguments.seed, number)
        if arguments.operator not in (None, case.operator):
            continue
        if failure := attempt(case):
            if not arguments.no_shrinking:
                case, failure = shrink(case, failure, attempt)
            report = f"Case {number} of seed {arguments.seed} fails:\n{failure}"
            print(textwrap.indent(report, "# "), case.as_program(), sep="\n", flush=True)
            failures += 1
        cases += 1
    attempt.close()
    print(f"# {cases} cases from seed {arguments.seed}, of which {failures} failed")
    return int(failures > 0)
