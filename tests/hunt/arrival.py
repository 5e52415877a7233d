"""The ways for a program to get its arguments: mapped, sharded, closed over, exported..."""

import contextlib
import functools
import itertools
import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.support import oracle, routes
from tests.support.compiling import UNOPTIMIZED, is_simulated


@contextlib.contextmanager
def settings(case):
    with contextlib.ExitStack() as stack:
        stack.enter_context(routes.following(case.route))
        stack.enter_context(jax.enable_x64(case.x64 == "on"))
        stack.enter_context(jax.disable_jit(case.passing == "disable_jit"))
        stack.enter_context(warnings.catch_warnings(action="error"))
        if case.x64 == "left over":
            warnings.filterwarnings("ignore", "Explicitly requested dtype")
        if case.x64 == "allow":
            stack.enter_context(explicit_64_bits())
        if case.sharding and case.sharding.kind == "Explicit":
            stack.enter_context(jax.set_mesh(_mesh(case.sharding)))
        yield


@contextlib.contextmanager
def explicit_64_bits():
    before = jax.config.jax_explicit_x64_dtypes
    jax.config.update("jax_explicit_x64_dtypes", "allow")
    try:
        yield
    finally:
        jax.config.update("jax_explicit_x64_dtypes", before)


def join(mapping, members):
    if mapping is None:
        return members[0]
    combine = np.concatenate if mapping.kind == "shard_map" else np.stack
    return jax.tree.map(lambda *arrays: combine(arrays, mapping.axis), *members)


def member(mapping, joined, number):
    def take(array):
        if mapping.kind == "shard_map":
            return np.split(np.asarray(array), mapping.members, mapping.axis)[number]
        return np.take(np.asarray(array), number, mapping.axis)

    return joined if mapping is None else jax.tree.map(take, joined)


def mapped(mapping, function):
    """Maps `function(joined, arrays)`. Unless they are shared, `arrays` are stacked in front."""
    if mapping is None:
        return function
    kind, members, axis, shared, _ = mapping
    if kind == "vmap":
        return jax.vmap(function, (axis, None if shared else 0), axis)
    if kind == "scan":

        def scanned(joined, arrays):
            def step(_, each):
                return None, function(each[0], arrays if shared else each[1])

            return jax.lax.scan(step, None, (joined, None if shared else arrays))[1]

        return scanned

    def on_a_block(joined, arrays):
        return function(joined, arrays if shared else jax.tree.map(lambda a: a[0], arrays))

    mesh, blocks = jax.sharding.Mesh(jax.devices("cpu")[:members], "m"), P(*[None] * axis, "m")
    specs = blocks, P() if shared else P("m")
    return jax.shard_map(on_a_block, mesh=mesh, in_specs=specs, out_specs=blocks)


def _mesh(sharding):
    counts = tuple(sharding.devices.values())
    names, kinds = tuple(map(str, sharding.devices)), (AxisType[sharding.kind],) * len(counts)
    return jax.make_mesh(counts, names, kinds, devices=jax.devices("cpu")[: math.prod(counts)])


def _sharded(case, array, mapped_axis=None, is_sharded=True, name=None):
    """Shards `array` along those of the input's sharded axes that it has, and can divide."""
    shape = list(array.shape)
    if mapped_axis is not None:
        del shape[mapped_axis]
    stop = case.options["axis"] % len(case.shape) + 1 if name == "segment_ids" else len(case.shape)
    stop = len(shape) if name and "roi" in case.operator else stop
    spec = [
        str(axis)
        if is_sharded and length % case.sharding.devices.get(axis, math.inf) == 0
        else None
        for axis, length in enumerate(shape, stop - len(shape))
    ]
    spec = [name if length else None for name, length in zip(spec, shape, strict=True)]
    if name == "segment_ids" and case.sharding.ids_like is not None:
        spec = [*[None] * (len(shape) - 1), str(case.sharding.ids_like)]
    if mapped_axis is not None:
        spec.insert(mapped_axis, None)
    return jax.device_put(array, NamedSharding(_mesh(case.sharding), P(*spec)))


def handed_over(case, x, arrays, tangent, cotangent):
    """Returns the arguments as the caller holds them."""

    def to_jax(array):
        with jax.enable_x64(case.x64 in ("on", "left over")):
            keeps_dtype = case.x64 != "off"
            return jnp.asarray(array, array.dtype if keeps_dtype else None)

    arguments = x, arrays, tangent, cotangent
    if case.library == "jax":
        x, arrays, tangent, cotangent = arguments = jax.tree.map(to_jax, arguments)
    elif case.mapping and case.mapping.kind == "shard_map":  # JAX 0.12 refuses a NumPy tangent
        return x, arrays, *jax.tree.map(to_jax, (tangent, cotangent))
    if case.sharding is None:
        return arguments
    axis = case.mapping and case.mapping.axis
    front = None if case.mapping is None or case.mapping.shares_arrays else 0
    others = case.sharding.which != "input"
    arrays = {k: _sharded(case, a, front, others and k != "samples", k) for k, a in arrays.items()}
    directions = jax.tree.map(lambda a: _sharded(case, a, axis, others), (tangent, cotangent))
    return _sharded(case, x, axis, case.sharding.which != "others"), arrays, *directions


def _shortest(case, axis):
    """Returns the least length of `axis` that a window fits."""
    if "stride" not in case.options or ("blur" in case.operator and "padding" not in case.options):
        return 1
    keys = "kernel_size", "stride", "padding", "axes", "dilation", "ceil_mode"
    window = {key: case.options[key] for key in keys if key in case.options}
    shapes = ((*case.shape[:axis], n, *case.shape[axis + 1 :]) for n in itertools.count(1))
    return next(shape[axis] for shape in shapes if oracle.output_shape(shape, **window)[axis])


def _exported(case, program, arguments):
    bounds = [f"n{axis} >= {_shortest(case, axis)}" for axis in case.symbolic]
    names = [f"n{a}" if a in case.symbolic else str(n) for a, n in enumerate(case.shape)]
    lengths = export.symbolic_shape(",".join(names), constraints=bounds)

    def like_x(array, name=None):
        if "roi" in case.operator and name:  # boxes, or their mask
            is_by_image = arguments[1]["boxes"].ndim == 3
            shape = (*lengths[:is_by_image], *array.shape[is_by_image:])
            return jax.ShapeDtypeStruct(shape, array.dtype)
        stop = case.options["axis"] % len(lengths) + 1 if name == "segment_ids" else None
        pairs = zip(array.shape[::-1], case.shape[:stop][::-1], lengths[:stop][::-1], strict=False)
        shape = [symbol if have == full else have for have, full, symbol in pairs][::-1]
        return jax.ShapeDtypeStruct(shape, jax.typeof(array).dtype)

    x, arrays, tangent, cotangent = arguments
    x, tangent = jax.tree.map(like_x, (x, tangent))
    arrays = {k: a if k == "samples" else like_x(a, k) for k, a in arrays.items()}
    if cotangent is not None:
        cotangent = jax.eval_shape(program, x, arrays, None, None)[0]["plain"][0]
    platforms = None if case.route else routes.ROUTES  # a named route would serve them all
    return export.export(jax.jit(program), platforms=platforms)(x, arrays, tangent, cotangent).call


def passing(case, program):
    """Returns a function that gives `program` its arguments in the way that `case` says."""
    options = {} if case.optimize else dict(UNOPTIMIZED)
    if is_simulated(case.route):
        # No accelerator meets this CPU library, whose 8-bit subtraction saturates before JAX 0.12.
        options["xla_cpu_experimental_ynn_fusion_type"] = ""
    jit = functools.partial(jax.jit, compiler_options=options)
    if case.passing == "argument":
        return jit(program)
    if case.passing == "closed over":
        return lambda *arguments: jit(lambda: program(*arguments))()
    if case.passing == "exported":
        made = []

        def call(*arguments):
            made[:] = made or [jit(_exported(case, program, arguments))]
            return made[0](*arguments)

        return call
    return program
