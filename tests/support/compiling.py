"""Cheap compiler options, for tests whose subject is not the CPU's code generator."""

import jax

# XLA partitions and fuses as it does for users, but LLVM does not optimize the machine code.
UNOPTIMIZED = {"xla_backend_optimization_level": 0}
# JAX 0.10 also has an older code generator, which is three times as quick but fuses differently.
QUICKLY = UNOPTIMIZED | (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
)


def is_simulated(route):
    """Returns whether `route` is an accelerator's and runs on a CPU, as it never does for users."""
    return route in ("cuda", "tpu") and jax.default_backend() == "cpu"


def jit_for(route, function):
    """Jits `function` as users do, or quickly on a simulated route or in an `unoptimized` test."""
    is_quick = is_simulated(route) or jax.config.read("jax_disable_most_optimizations")
    return jax.jit(function, compiler_options=QUICKLY if is_quick else None)
