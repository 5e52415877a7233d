"""Times jaxpool and other libraries, its *peers*, side by side, on the default device."""

import argparse
import os
import sys

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch needs GPU memory too
if "--avx2" in sys.argv:  # each library reads its setting as it starts
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_max_isa=AVX2"
    os.environ.update(ATEN_CPU_CAPABILITY="avx2", JAXPOOL_NATIVE="avx2")

import jax
import torch

from benchmarks import (
    by_hand,
    cases,
    chains,
    exported,
    naive,
    networks,
    operators,
    quantiles,
    regions,
    rolling,
    scaling,
    whole_axes,
    window_statistics,
)
from benchmarks.peers import PEERS
from benchmarks.timing import ON_GPU
from jaxpool._backends import routes

OTHER_TABLES = {
    "chains": chains.run,
    "networks": lambda: networks.run(arguments.baseline),
    "statistics": window_statistics.statistics,
    "long-windows": window_statistics.long_windows,
    "global": whole_axes.pools,
    "global-blocks": whole_axes.blocks,
    "global-statistics": whole_axes.statistics,
    "rolling": rolling.run,
    "exported": exported.run,
    "medians": quantiles.short_windows,
    "quantiles": quantiles.long_windows,
    "boundaries": by_hand.boundaries,
    "blur": by_hand.blurs,
    "segments": by_hand.segments,
    "segments-and-weights": naive.segments_and_weights,
    "windows": naive.windows,
    "regions": regions.run,
    "growth": scaling.growth,
    "tracing": scaling.tracing,
    "compiling": scaling.compiling,
    "eager": scaling.eager,
}
EVERY_TABLE = [*operators.TABLES, *OTHER_TABLES]
USUAL_TABLES = [name for name in EVERY_TABLE if name != "regions"]  # it needs torchvision
GPU_TABLES = ["max-training", "avg-training", "networks"]
RANDOM_TABLES = ["max-training", "max-indices", "max-inference", "avg-training"]
USUAL_PEERS = [name for name in PEERS if name not in ("torch.compile", "ONNX Runtime")]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("--tables", nargs="+", choices=EVERY_TABLE)
parser.add_argument("--peers", nargs="+", choices=PEERS, default=USUAL_PEERS)
parser.add_argument("--random", type=int, metavar="N", help="time N pools of random shapes")
parser.add_argument("--seed", type=int, default=0, help="for --random")
parser.add_argument("--dtype", help="for the tables of max and average pools")
parser.add_argument("--avx2", action="store_true", help="keep all but oneDNN from using AVX-512")
parser.add_argument("--baseline", metavar="CHECKOUT", help="another jaxpool, for the networks")
parser.add_argument("--chart", metavar="PNG", help="where to draw the max-training table")
arguments = parser.parse_args()
if arguments.avx2 and "--avx2" not in sys.argv:
    parser.error("--avx2 must be spelled out")
drawn = arguments.random and cases.drawn(arguments.random, arguments.seed)
usual_tables = RANDOM_TABLES if drawn else GPU_TABLES if ON_GPU else USUAL_TABLES

kernels, why_none = routes.native_status()
print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, torch {torch.__version__}")
print(f"Native kernels: {kernels[-1] if kernels else why_none}")
for name in arguments.tables or usual_tables:
    if name in OTHER_TABLES:
        OTHER_TABLES[name]()
        continue
    table = operators.run(name, arguments.peers, drawn, arguments.dtype)
    if arguments.chart and name == "max-training":
        from benchmarks.chart import draw

        draw(table, "Max pooling, value and gradient", arguments.chart)
