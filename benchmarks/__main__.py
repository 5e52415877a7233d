"""Prints the tables of docs/performance.md, for the default device."""

import argparse
import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch needs GPU memory too

import jax
import torch

from benchmarks import networks, operators, scaling
from benchmarks.timing import ON_GPU

OTHER_TABLES = {
    "networks": networks.run,
    "growth": scaling.growth,
    "tracing": scaling.tracing,
    "compiling": scaling.compiling,
    "eager": scaling.eager,
}
EVERY_TABLE = [*operators.TABLES, *OTHER_TABLES]
GPU_TABLES = ["max-training", "avg-training", "networks"]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("--tables", nargs="+", choices=EVERY_TABLE)
parser.add_argument("--chart", metavar="PNG", help="where to draw the max-training table")
arguments = parser.parse_args()

print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, torch {torch.__version__}")
for table in arguments.tables or (GPU_TABLES if ON_GPU else EVERY_TABLE):
    if table in OTHER_TABLES:
        OTHER_TABLES[table]()
        continue
    rows = operators.run(table)
    if arguments.chart and table == "max-training":
        from benchmarks.chart import draw

        draw(rows, "Max pooling, value and gradient", arguments.chart)
