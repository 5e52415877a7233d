"""Finds the least time that a program can take on an H100, from its machine code. Nothing runs.

A kernel takes at least as long as moving its operands and results, and at least as long as issuing
its instructions. A program's *floor* is the sum, over its kernels, of the longer of the two.
"""

import importlib.metadata
import math
import pathlib
import re
import subprocess
import tempfile
from typing import NamedTuple

import jax

from benchmarks import stock
from benchmarks.machine_code import Uncountable, instructions
from benchmarks.targets import H100, compile_for

BYTES_PER_SECOND = 3.0e12  # nine tenths of the stated bandwidth, which is about what a copy gets
LAUNCH_SECONDS = 3e-6
# Each of a core's four schedulers issues one instruction, for a warp of threads, in each cycle.
_WARP_INSTRUCTIONS_PER_SECOND = 4 * H100["core_count"] * H100["clock_rate_ghz"] * 1e9
# A step's number, its kernel, and its counts of blocks and threads, in JAX 0.11 and later.
_LAUNCH = re.compile(
    r"(\d+): k\w*Kernel \[.*?\] (?:kernel=)?(\w+).*?[\[{](.*?)[]}].*?[\[{](.*?)[]}]"
)
_STEP = re.compile(r'profile_annotation: "(\S+)"\s+thunk_id: (\d+)')
_OPERATION = re.compile(r"^\s+(?:ROOT )?%(\S+) = (.+?) [a-z][\w-]*\((.*?)\)", re.MULTILINE)


class Kernel(NamedTuple):
    warps: int
    instructions: int  # that each warp issues
    bytes_moved: int

    @property
    def seconds(self):
        issuing = self.warps * self.instructions / _WARP_INSTRUCTIONS_PER_SECOND
        return max(issuing, self.bytes_moved / BYTES_PER_SECOND)


def _product(numbers):
    return math.prod(map(int, re.findall(r"\d+", numbers)))


def _bytes_moved(hlo):
    """Returns the size of each operation's result and operands together, by its name."""
    operations, sizes = _OPERATION.findall(hlo[hlo.index("\nENTRY") :]), {}
    for name, result, _ in operations:
        arrays = re.findall(r"[a-z]+(\d*)\w*\[(.*?)\]", result)
        sizes[name] = sum(math.ceil(int(bits or 8) / 8) * _product(dims) for bits, dims in arrays)
    return {
        name: sum(sizes[each] for each in {name, *re.findall(r"%([\w.-]+)", operands)})
        for name, _, operands in operations
    }


def _listings(folder):
    """Assembles the PTX files in `folder`, and returns each kernel's listing by its name."""
    files = importlib.metadata.files("nvidia-cuda-nvdisasm")
    disassembler = next(file.locate() for file in files if file.name == "nvdisasm")
    sources, binary = sorted(folder.glob("*.ptx")), folder / "all.cubin"
    subprocess.run(["ptxas", "-arch=sm_90a", "-o", binary, *sources], check=True)
    text = subprocess.check_output([disassembler, "--print-code", binary], text=True)
    return dict(section.split(":", 1) for section in text.split("\n.text.")[1:])


def kernels(function, *arrays):
    """Compiles `function` for an H100, and returns its kernels. It refuses any other work."""
    with tempfile.TemporaryDirectory() as name:
        options = {"xla_dump_to": name, "xla_dump_emitter_re": "ptx"}
        moved = _bytes_moved(compile_for("h100", function, *arrays, options=options).as_text())
        folder = pathlib.Path(name)
        steps = next(folder.glob("*thunk_sequence.txt")).read_text().splitlines()
        described = _STEP.findall(next(folder.glob("*thunk_metadata.txt")).read_text())
        listings = _listings(folder)
    operations = {int(number): operation for operation, number in described}
    found = []
    for step in steps:
        if not (launch := _LAUNCH.match(step)):
            raise Uncountable(f"this step is not a kernel of XLA's own: {step}")
        number, kernel, blocks, threads = launch.groups()
        warps = _product(blocks) * math.ceil(_product(threads) / H100["threads_per_warp"])
        found.append(Kernel(warps, instructions(listings[kernel]), moved[operations[int(number)]]))
    return found


class Floor(NamedTuple):
    """A floor, in units of one copy of the bytes that the pool must read and write."""

    copies: float
    with_launches: float


def training_floor(pool, x):
    """Returns the floor of the value and gradient of `pool`, for an input of the type `x`."""
    y = jax.eval_shape(pool, x)
    found = kernels(stock.with_gradient(pool), x, y)
    copy = 2 * sum(each.size * each.dtype.itemsize for each in (x, y)) / BYTES_PER_SECOND
    seconds = sum(kernel.seconds for kernel in found)
    return Floor(seconds / copy, (seconds + len(found) * LAUNCH_SECONDS) / copy)
