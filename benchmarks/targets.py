"""Compiles for an H100 or a TPU v5e on a machine that has neither. Nothing runs."""

import functools
import re
from typing import NamedTuple

import jax
from jax.experimental import topologies

# NVIDIA's figures for an H100 SXM.
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "thread_dim_limit_x": 1024,
    "thread_dim_limit_y": 1024,
    "thread_dim_limit_z": 64,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
}
_NOT_KERNELS = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?\S+ = (.+?) ([a-z][\w-]*)\(", re.MULTILINE)


@functools.cache
def _device(target):
    if target == "tpu":
        return topologies.get_topology_desc("v5e:2x2", "tpu").devices[0]
    figures = " ".join(f"{name}: {value}" for name, value in H100.items())
    card = f"cuda_compute_capability {{major: 9}} {figures}"
    config = f'platform_name: "CUDA" gpu_device_info {{ {card} }}'
    topology = topologies.get_topology_desc("h100", "cuda", target_config=config, topology="1x1x1")
    return topology.devices[0]


class Cost(NamedTuple):
    kernels: int
    scatters: int
    atomic_float_sums: int
    scratch_bytes: int
    bytes_moved: float


def compile_for(target, function, *arrays, options=None):
    sharding = jax.sharding.SingleDeviceSharding(_device(target))
    placed = [jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding) for a in arrays]
    return jax.jit(function).lower(*placed).compile(options)


def _adds(text, scatter):
    """Whether `scatter` adds. Unlike a maximum, a sum of floats depends on its order."""
    name = re.search(r"to_apply=(%?[\w.-]+)", scatter)[1]
    return " add(" in text.partition(f"\n{name} (")[2].partition("\n}")[0]


def cost(target, function, *arrays):
    compiled = compile_for(target, function, *arrays)
    text = compiled.as_text()
    entry = text[text.index("\nENTRY") :]
    scatters = re.findall(r"= (\S+) scatter\((.*)", text)
    return Cost(
        kernels=sum(opcode not in _NOT_KERNELS for _, opcode in _INSTRUCTION.findall(entry)),
        scatters=len(scatters),
        atomic_float_sums=sum(
            result.startswith(("f", "bf", "c"))
            and "unique_indices=true" not in details
            and _adds(text, details)
            for result, details in scatters
        ),
        scratch_bytes=compiled.memory_analysis().temp_size_in_bytes,
        bytes_moved=compiled.cost_analysis()["bytes accessed"] if target == "tpu" else 0,
    )
