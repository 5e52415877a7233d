"""Draws a case: a call, then its data, and the way in which that arrives."""

import itertools
import math

import jax
import numpy as np

from jaxpool._versions import SELECT_AND_SCATTER_SHIFTS_A_SHARD
from tests.hunt import calls
from tests.hunt.case import Mapping, Sharding
from tests.hunt.sources import SOURCES, source_of
from tests.support import oracle, routes, sampling
from tests.support.agreement import loses_nan_here
from tests.support.operators import RECORDS, takes
from tests.support.sampling import between, pick

_DEVICES = 8
_NARROW = [
    *["float32"] * 14,
    *["bfloat16", "bfloat16", "bfloat16", "float16", "float16", "float8_e4m3fn", "float8_e5m2"],
    *["bool", "int4", "int8", "uint8", "uint8", "int16", "uint16", "int32", "int32", "uint32"],
]
_WIDE = ["float64", "float64", "float64", "int64", "int64", "uint64"]
_PASSING = [*["argument"] * 8, *["closed over"] * 5, *["exported"] * 3, "eager", "eager"]
_PASSING += ["disable_jit"] * 2


def _with_defaults(case):
    """Leaves out the options that were drawn as None."""
    return case._replace(options={k: v for k, v in case.options.items() if v is not None})


def _call_of(name, rng):
    return _with_defaults(RECORDS[name].draw(name, rng))


def draw_call(rng):
    """Draws an operator, and then its arguments."""
    names = [name for name in RECORDS if RECORDS[name].draw]
    weights = np.array([RECORDS[name].weight for name in names])
    return _call_of(names[rng.choice(len(names), p=weights / weights.sum())], rng)


def _pooled_axes(case):
    options, rank = case.options, len(case.shape)
    axes = [options["axis"]] if "axis" in options else options.get("axes", range(rank))
    return [axis % rank for axis in axes]


def _with_dtype(case, rng):
    x64 = pick(rng, [*["off"] * 10, "on", "on", "allow", "allow", "left over"])
    is_wide = rng.random() < {"off": 0.2, "on": 0.6, "allow": 0.9, "left over": 1}[x64]
    library = "jax" if x64 == "left over" else pick(rng, ["numpy", "jax"])
    if x64 == "allow" and rng.random() < 0.7:
        library = "jax"
    dtypes = _WIDE if is_wide else _NARROW
    if "roi" in case.operator:  # two rounded gradients of a pyramid may cancel
        kinds = ("float32", "float64") if "multiscale" in case.operator else ("float", "bfloat")
        dtypes = [dtype for dtype in dtypes if dtype.startswith(kinds)]
    return case._replace(dtype=pick(rng, dtypes), x64=x64, library=library)


def _with_data(case, rng):
    dtype, record = case.computed_dtype, RECORDS[case.operator]
    kinds = ["ties", "distinct", "with_nan", "lowest", "highest", "every_bit", "flat"]
    is_exact = record.copies or record.compares
    adds_floats = oracle.is_float(dtype) or record.is_curved or case.is_weighted
    if "weights" in case.options and dtype not in ("float32", "float64"):  # squares would round
        case = _with_defaults(case._replace(options=case.options | {"weights": None}))
    if "repeated" in case.options:
        kinds = ["ties"]  # whose sums are exact in any order
    elif "weights" in case.options:
        kinds = ["ties", "distinct"]
    elif not is_exact and (adds_floats or "blur" in case.operator):
        kinds = [kind.__name__ for kind in sampling.summable(dtype)]
        kinds += ["every_bit", "flat"] * oracle.is_float(dtype)
        # Zeros beside a high level would give a variance slopes that cancel in its JVP.
        kinds += ["level"] * (oracle.is_float(dtype) and "boundary" not in case.options)
    if loses_nan_here(case.route) and math.prod(case.shape) > 200:
        kinds = [kind for kind in kinds if kind != "with_nan"]
    kinds = list(map(str, rng.permutation(kinds)))
    if source_of(case).is_arithmetic:  # these show a rounding best
        kinds.sort(key=lambda kind: kind not in ("level", "distinct"))
    count = 1 if case.passing == "closed over" else 3  # each would be compiled
    return case._replace(data=tuple(kinds[:count]))


def _with_wide_planes(case, rng):
    """Gives a case no planes, or enough for XLA to vectorise or call a library on each device."""
    carried = set(range(len(case.shape))) - set(_pooled_axes(case))
    if not carried or case.arrays or math.prod(case.shape) > 500:
        return case
    shape, axis = list(case.shape), pick(rng, sorted(carried))
    is_tiny = 0 < math.prod(shape) <= 8 * shape[axis]
    shape[axis] = pick(rng, [0, 4, 8, 16, 33, 64, *[4100] * 6 * is_tiny])
    return case._replace(shape=tuple(shape))


def _with_symbols(case, rng):
    """Leaves open the lengths that the manual says may be."""
    options, fixed = case.options, set()
    for position, axis in enumerate(_pooled_axes(case)):
        if case.operator.startswith("adaptive"):
            may_be_open = options["output_size"][position] in (1, None)
        elif "stride" in options and "norm_type" not in options:
            sizes = [
                options[key][position]
                for key in ("kernel_size", "stride", "dilation")
                if key in options
            ]
            may_be_open = None not in sizes and max(sizes) < 100 > case.shape[axis]
            if case.operator in ("median_pool", "quantile_pool") and position:
                may_be_open &= math.prod(size or 50 for size in options["kernel_size"]) <= 36
        elif case.operator in ("take_winners", "max_unpool"):
            may_be_open = case.arrays[0][1] == case.shape
        else:
            may_be_open = not any(options.get("kernel_size", ()))
        if case.shape[axis] == 1 and any(array[0] == "p" for array in case.arrays):
            may_be_open = False  # the length of `p` would be left open with it
        fixed |= set() if may_be_open else {axis}
    if case.operator == "fractional_max_pool":
        case = case._replace(arrays=(("samples", (len(fixed),), "float32"),))
    free = [axis for axis, length in enumerate(case.shape) if length and axis not in fixed]
    return case._replace(symbolic=tuple(axis for axis in free if rng.random() < 0.7))


def _with_source(case, rng):
    kind, axis = pick(rng, list(SOURCES)), int(rng.integers(len(case.shape)))
    if 0 in case.shape or (kind == "cast" and "64" in case.dtype) or case.dtype == "uint32":
        return case
    return case._replace(source=(kind, axis))


def _with_arithmetic(case, rng):
    """Puts arithmetic before the pool. A sum may take its result unrounded, as `jnp.sum` does."""
    compares = RECORDS[case.operator].compares
    if not (compares or RECORDS[case.operator].is_curved) or 0 in case.shape:
        return case
    kind = pick(rng, ["product", "saturation" if compares else "product", "saturation"])
    dtypes = ["bfloat16", "float16", *["float32"] * 6 * (kind == "product")]
    return case._replace(source=(kind, 0), dtype=pick(rng, dtypes))


def _with_mapping(case, rng):
    is_compiled = case.passing in ("argument", "closed over")
    kind = pick(rng, ["vmap", "vmap", "scan", *["shard_map"] * 2 * is_compiled])
    members = pick(rng, [2, 4, _DEVICES] if kind == "shard_map" else [1, 2, 3])
    last = {"vmap": len(case.shape), "scan": 0, "shard_map": len(case.shape) - 1}[kind]
    if case.operator.startswith("global"):  # its result has fewer axes, or none
        kind, last = kind.replace("shard_map", "vmap"), 0
    flags = (pick(rng, [False, True]) for _ in range(2))
    if math.prod(case.shape) * members > 12_000 or 0 in case.shape:
        return case
    return case._replace(mapping=Mapping(kind, members, between(rng, 0, last), *flags))


def _overlaps_by_half(case):
    windows = zip(*(case.options.get(key, ()) for key in ("kernel_size", "stride")), strict=False)
    return any((size or math.inf) >= 2 * stride for size, stride in windows)


def _with_sharding(case, rng):
    kind = pick(rng, ["Auto", "Explicit"])
    if 0 in case.shape and jax.__version_info__ < (0, 11):
        kind = "Auto"  # even the negative of an empty Explicit array has shards of the wrong shape
    if kind == "Explicit" and case.source and case.source[0] in ("slice", "gather", "broadcast"):
        case = case._replace(source=None)  # JAX's own typing rules refuse these
    shape, devices = source_of(case).shape, {}
    axes = [*rng.permutation(_pooled_axes(case)), *rng.permutation(len(shape))]
    for axis in map(int, axes if rng.random() < 0.75 else axes[::-1]):
        spare = _DEVICES // math.prod(devices.values())
        counts = [count for count in range(2, spare + 1) if shape[axis] % count == 0]
        if shape[axis] and counts and axis not in devices and len(devices) < 2:
            devices[axis] = pick(rng, [*counts, counts[-1]])
    if not devices:
        return case
    if case.route == "tpu" and SELECT_AND_SCATTER_SHIFTS_A_SHARD and _overlaps_by_half(case):
        # The workaround for XLA's select-and-scatter needs JAX's own lowering for a TPU.
        case = case._replace(route="cuda")
    which = pick(rng, ["input", "input", "others", "all", "all"])
    sharding = Sharding(kind, devices, which)
    if case.operator.startswith("segment") and rng.random() < 0.7:
        (pooled,) = _pooled_axes(case)
        fitting = [axis for axis, count in devices.items() if case.shape[pooled] % count == 0]
        sharding = sharding._replace(
            ids_like=pick(rng, [a for a in fitting if a != pooled] or [None])
        )
    return case._replace(sharding=sharding, library="jax")


def _long_export(rng, number):
    """Draws a long sum whose length is left open, so that no kernel can cut it up in advance."""
    case = _with_defaults(calls.long_sum([name for name in RECORDS if RECORDS[name].adds_up], rng))
    return case._replace(
        seed=number,
        route=pick(rng, ["cpu", None]),
        passing="exported",
        symbolic=tuple(_pooled_axes(case)),
        data=("distinct",) if "weights" in case.options else ("level", "distinct"),
    )


def draw_plain(name, dtype, number):
    """Returns call `number` of an operator, as a user would jit it for the default device."""
    rng = sampling.generator("plain", name, number)
    calls_of_it = (_call_of(name, rng) for _ in itertools.count())
    case = next(case for case in calls_of_it if 0 not in case.shape)._replace(
        dtype="float32" if "multiscale" in name else dtype,  # two rounded gradients may cancel
        seed=number,
        route="tpu" if jax.default_backend() == "tpu" else None,  # its gradient has exemptions
        optimize=True,
    )
    return _with_data(_with_wide_planes(case, rng) if number % 4 > 1 else case, rng)


def draw(seed, number):
    """Returns case `number` of the hunt from `seed`."""
    rng = sampling.generator("hunt", seed, number)
    if rng.random() < 0.05:
        return _long_export(rng, number)
    case = _with_dtype(draw_call(rng), rng)._replace(
        seed=number,
        route=pick(rng, ["cpu", "cpu", *routes.WITH_NATIVE, None]),
        passing=pick(rng, _PASSING),
        differentiate_with_indices=pick(rng, [False, True]),
        optimize=bool(rng.random() < 0.3),
    )
    is_native = case.route in routes.INSTRUCTION_SETS
    if is_native and not (takes(case.operator, "return_indices") or case.operator == "max_unpool"):
        case = case._replace(route=None)
    if rng.random() < (0.6 if is_native else 0.3):
        case = _with_wide_planes(case, rng)
    if case.x64 == "left over":  # JAX itself does little else with such an array
        return _with_data(case._replace(passing=pick(rng, ["argument", "eager"])), rng)
    if case.passing == "exported":
        if case.x64 == "allow" and jax.__version_info__ < (0, 12):  # its export narrows the dtype
            case = case._replace(x64="on")
        return _with_data(_with_symbols(case, rng), rng)
    if case.operator.startswith("segment") and rng.random() < 0.5:
        return _with_data(_with_sharding(case._replace(passing="argument"), rng), rng)
    if rng.random() < 0.4:
        case = _with_source(case, rng)
    elif rng.random() < 0.4:
        case = _with_arithmetic(case, rng)
    if rng.random() < 0.3:
        case = _with_mapping(case, rng)
    is_manual = case.mapping and case.mapping.kind == "shard_map"
    if case.passing in ("argument", "eager") and not is_manual and rng.random() < 0.7:
        case = _with_sharding(case, rng)
    return _with_data(case, rng)
