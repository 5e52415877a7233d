"""Runs a case, and holds its values, indices, VJP and JVP against the oracle."""

import gc
import math

import jax
import jax.numpy as jnp
import numpy as np

from tests.hunt import arrival
from tests.hunt.sources import source_of
from tests.support import oracle, sampling
from tests.support.agreement import Trial, caller, every_mode
from tests.support.operators import RECORDS

_WHOLE_NUMBERS = {"ties", "flat", "with_nan", "lowest", "highest"}


def configure():
    """Applies the settings of the test suite to a process outside it."""
    gc.set_threshold(100_000)
    jax.config.update("jax_num_cpu_devices", 8)
    jax.config.update("jax_numpy_dtype_promotion", "strict")
    jax.config.update("jax_numpy_rank_promotion", "raise")


def arrays_for(case, rng):
    options = case.options

    def make(name, shape, dtype):
        if name == "indices":
            sizes = options.get("output_size") or [case.shape[axis] for axis in options["axes"]]
            axes = {"axes": options["axes"], "index_axes": options.get("index_axes")}
            return sampling.unpooling_indices(
                rng, case.shape, dtype, shape, output_size=sizes, **axes
            )
        if name == "boxes":
            maps = np.delete(case.shape, 3 if options["channels_last"] else 1)
            return sampling.boxes(rng, shape, maps, case.passing in ("argument", "exported"))
        if name == "segment_ids":
            return rng.integers(-1, options["num_segments"] + 1, shape).astype(dtype)
        cells = np.asarray(rng.random(shape))
        if name == "p":
            return np.asarray(0.001 + 6 * cells**3, dtype)
        if name == "weights":  # halves, so that the oracle agrees on which totals equal `ddof`
            return np.asarray(np.floor(cells * 5) / (2 if oracle.is_float(dtype) else 1), dtype)
        if name == "samples":
            return cells.astype(dtype)
        return np.asarray(cells < sampling.pick(rng, [0.3, 0.8]))

    return {array[0]: make(*array) for array in case.arrays}


def _pyramid_reference(case, x, arrays):
    """Returns the oracle's answer for a pyramid whose maps are `x` and `-x`."""
    both = oracle.multiscale_roi_align([x, -x], **case.options, **arrays)
    return both._replace(
        vjp=np.errstate(all="ignore")(lambda c: np.subtract(*both.vjp(c).reshape(2, *x.shape))),
        jvp=lambda tangent: both.jvp(np.stack([tangent, -tangent])),
    )


def _reference(case, x, arrays):
    if case.operator == "multiscale_roi_align":
        return _pyramid_reference(case, x, arrays)
    if "norm_type" not in case.options:
        return getattr(oracle, case.operator)(x, **case.options, **arrays)
    rank, options = int(case.operator[-2]), dict(case.options)
    first = x.ndim - rank - options.pop("channels_last")
    power, size = options.pop("norm_type"), options.pop("kernel_size")
    return oracle.torch_lp_pool(x, size, axes=range(first, first + rank), p=power, **options)


def _reaches_the_source(case):
    """Returns whether to differentiate the source too. Narrow floats would round in between."""
    is_wide = case.computed_dtype in ("float32", "float64")
    source = source_of(case)
    return is_wide and case.route != "tpu" and not (source.is_cast or source.is_arithmetic)


def _program(case):
    source, mapping = source_of(case), case.mapping
    call, through = caller(case.operator, case.options), _reaches_the_source(case)

    def prepare(x, arrays):
        if source.is_cast:
            return jnp.asarray(x).astype(case.computed_dtype)
        return x if through else source.function(x)

    def pool(x, arrays, with_indices):
        return call(source.function(x) if through else x, arrays, with_indices)

    def mapped_pool(x, arrays, with_indices):
        return arrival.mapped(mapping, lambda *each: pool(*each, with_indices))(x, arrays)

    def differentiated_outside(x, arrays, *directions):
        step = every_mode(mapped_pool, case.differentiate_with_indices)
        return step(arrival.mapped(mapping, prepare)(x, arrays), arrays, *directions)

    def one_member(joined, arrays):
        step = every_mode(pool, case.differentiate_with_indices)
        return step(prepare(joined[0], arrays), arrays, *joined[1:])

    def differentiated_inside(x, arrays, *directions):
        return arrival.mapped(mapping, one_member)((x, *directions), arrays)

    inside = mapping and mapping.differentiated_inside
    return differentiated_inside if inside else differentiated_outside


def _trial(case, kind, arrays, rng):
    """Returns an input for the source, in the caller's dtype, and the `Trial` that checks it."""
    source = source_of(case)
    given = getattr(sampling, kind)(rng, source.shape, case.computed_dtype)
    made = source.reference(given)
    x, answer = made.values, _reference(case, made.values, arrays)
    if _reaches_the_source(case):
        x, answer = given, oracle.chain(made, answer)
    trial = Trial(
        case.operator, x, answer, rng, case.route, rng.random() < 0.5, case.options | arrays
    )
    if source.is_cast:
        return given.astype("float32" if oracle.is_float(given.dtype) else "int32"), trial
    return given.astype(case.dtype), trial


def _rounds_once(case, kind):
    """Returns whether this is an average of an exact sum, on CPU."""
    if "avg" not in case.operator or source_of(case).is_arithmetic or case.is_weighted:
        return False
    on_cpu = (case.route or jax.default_backend()) == "cpu"
    is_exact = kind in _WHOLE_NUMBERS or not oracle.is_float(case.dtype)
    is_small = math.prod(size or 100 for size in case.options.get("kernel_size", ())) < 2**12
    return on_cpu and is_exact and is_small


def _check_data(case, kind, run):
    rng, mapping = sampling.generator(case.seed, kind), case.mapping
    count = mapping.members if mapping else 1
    is_shared = mapping is None or mapping.shares_arrays
    each = (
        [arrays_for(case, rng)] * count
        if is_shared
        else [arrays_for(case, rng) for _ in range(count)]
    )
    inputs, trials = zip(*(_trial(case, kind, arrays, rng) for arrays in each), strict=True)
    arrays = each[0] if is_shared else jax.tree.map(lambda *a: np.stack(a), *each)
    tangent, cotangent = arrival.join(mapping, [(t.tangent, t.cotangent) for t in trials])
    if case.x64 == "left over" and tangent is not None:
        tangent = tangent.astype(case.dtype)
    results = run(
        *arrival.handed_over(case, arrival.join(mapping, inputs), arrays, tangent, cotangent)
    )
    for number, trial in enumerate(trials):
        calls, pulled, pushed = arrival.member(mapping, results, number)
        if case.x64 == "left over" and pulled is not None:
            pulled = np.asarray(pulled).astype(case.computed_dtype)
        trial.check_values(calls, _rounds_once(case, kind))
        is_curved = RECORDS[case.operator].is_curved or "weights" in case.options
        if not is_curved or _has_one_derivative(case, kind):
            trial.check_derivatives(pulled, pushed)


def _has_one_derivative(case, kind):
    """Returns False at a kink of a norm: a zero for p <= 1, a tie for p = inf, or an infinity."""
    p = case.options.get("p", case.options.get("norm_type"))
    if "lp" not in case.operator or 1 < p < np.inf:
        return kind in ("ties", "distinct", "every_bit", "level")
    has_no_ties = case.computed_dtype in ("float32", "float64") and case.source is None
    return kind == "distinct" and has_no_ties and "boundary" not in case.options


def check(case):
    """Raises if jaxpool gets `case` wrong."""
    with arrival.settings(case):
        run = arrival.passing(case, _program(case))
        for kind in case.data:
            _check_data(case, kind, run)
