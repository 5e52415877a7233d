"""Times the pools of regions against torchvision."""

import functools
import itertools
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.pairs import LAYOUTS
from benchmarks.report import OURS, Table, print_header, print_row, short
from benchmarks.timing import ON_GPU, Call, compiled, time_each

THEIRS = "torchvision"
MAP, STRIDE = (2, 256, 100, 152), 8
CALLS = {
    "align, ratio 2": lambda ops, x, b, size=7, **k: ops.roi_align(x, b, size, 1 / STRIDE, 2, **k),
    "align, default": lambda ops, x, b, size=7, **k: ops.roi_align(x, b, size, 1 / STRIDE, **k),
    "pool": lambda ops, x, b, size=7, **k: ops.roi_pool(x, b, size, 1 / STRIDE, **k),
}
# The map, the number of boxes, and the output size.
CASES = {
    "box head": (MAP, 512, 7),
    "few boxes": (MAP, 8, 7),
    "deep": ((1, 1024, 38, 50), 64, 14),
    "thin": ((1, 16, 64, 64), 2000, 7),
    "crops": ((4, 3, 480, 640), 32, 112),
    "masks": ((8, 1, 400, 600), 128, 28),
}


def with_gradient(pool):
    def step(x, boxes, cotangent):
        y, pullback = jax.vjp(lambda x: pool(x, boxes), x)
        return y, *pullback(cotangent)

    return step


def _drawn_map(shape, layout):
    x = jax.random.normal(jax.random.key(0), shape)
    return jnp.moveaxis(x, 1, -1) if layout == "last" else x


def drawn_boxes(shape, count):
    """Returns random boxes, whose sides are log-uniform from 2 cells to the map's height."""
    rng, sides = np.random.default_rng(0), np.array(shape[:1:-1])
    sizes = np.exp(rng.uniform(np.log(2), np.log(shape[2]), (count, 1)))
    sizes = np.minimum(sizes * 2 ** (rng.uniform(-0.5, 0.5, (count, 1)) * [1, -1]), sides)
    starts = rng.uniform(0, sides - sizes)
    images = np.sort(rng.integers(shape[0], size=count))
    return jnp.float32(np.column_stack([images, STRIDE * starts, STRIDE * (starts + sizes)]))


def _step(pool, x, boxes, gradient):
    """Returns the function to time, and its arguments."""
    if not gradient:
        return pool, x, boxes
    return with_gradient(pool), x, boxes, jnp.ones(jax.eval_shape(pool, x, boxes).shape)


def our_pool(name, layout, **options):
    return functools.partial(CALLS[name], jaxpool, channels_last=layout == "last", **options)


def _theirs(name, shape, boxes, size, gradient):
    """Returns torchvision's call and its values. Its kernels take only channels first."""
    import torch
    from torchvision import ops

    device = "cuda" if ON_GPU else "cpu"
    x, boxes = (
        torch.tensor(np.array(a), device=device) for a in (_drawn_map(shape, "first"), boxes)
    )
    pool = functools.partial(CALLS[name], ops, x.requires_grad_(gradient), boxes, size)
    values = pool().detach()
    run = (lambda: torch.autograd.grad(pool(), x, values)) if gradient else pool
    return Call(run, lambda _: ON_GPU and torch.cuda.synchronize()), values.cpu().numpy()


def _against_torchvision(name, gradient):
    table = Table(f"{name}: {'value and gradient' if gradient else 'inference'}", [THEIRS])
    for case, (shape, count, size) in CASES.items():
        boxes = drawn_boxes(shape, count)
        theirs, expected = _theirs(name, shape, boxes, size, gradient)
        steps = {
            layout: compiled(
                *_step(
                    our_pool(name, layout, size=size), _drawn_map(shape, layout), boxes, gradient
                )
            )
            for layout in LAYOUTS
        }
        for layout, step in steps.items():
            values = np.moveaxis(jax.tree.leaves(step.run())[0], -1 if layout == "last" else 1, 1)
            # torchvision rounds a few edges of wide boxes the other way.
            assert np.isclose(values, expected, atol=2e-3).mean() >= (0.99 if name == "pool" else 1)
        seconds = time_each(steps | {THEIRS: theirs})
        for layout in LAYOUTS:
            table.add(case, layout, {OURS: seconds[layout], THEIRS: seconds[THEIRS]})
    table.summarize()


def _pyramids():
    print_header("Four levels, over one roi_align", "Channels", "Inference", "Value and gradient")
    scales, boxes = [1 / STRIDE / 2**level for level in range(4)], drawn_boxes(MAP, 512)
    shapes = [(*MAP[:2], *(-(-side // 2**level) for side in MAP[2:])) for level in range(4)]
    for layout in LAYOUTS:
        maps, ratios = [_drawn_map(shape, layout) for shape in shapes], []
        options = {"output_size": 7, "spatial_scales": scales, "channels_last": layout == "last"}
        four = functools.partial(jaxpool.multiscale_roi_align, **options)
        for gradient in (False, True):
            one = _step(our_pool("align, ratio 2", layout), maps[0], boxes, gradient)
            seconds = time_each(
                {1: compiled(*one), 4: compiled(*_step(four, maps, boxes, gradient))}, 15
            )
            ratios.append(short(seconds[4] / seconds[1]))
        print_row(layout, *ratios)


def _costs():
    columns = (
        "Time",
        "Compile time",
        "Seconds to compile 512",
        "Most scratch, in inputs and results",
    )
    print_header("Value and gradient, 5,120 boxes over 512", "Pool", "Channels", *columns)
    for name, layout in itertools.product(CALLS, LAYOUTS):
        steps, compiling, scratch = {}, {}, []
        for count in (512, 5120):
            x, boxes = _drawn_map(MAP, layout), drawn_boxes(MAP, count)
            step, *arrays = _step(our_pool(name, layout), x, boxes, True)
            jax.clear_caches()
            start = time.perf_counter()
            program = jax.jit(step).lower(*arrays).compile()
            compiling[count] = time.perf_counter() - start
            steps[count] = Call(functools.partial(program, *arrays))
            memory = program.memory_analysis()
            scratch.append(memory.temp_size_in_bytes / memory.output_size_in_bytes)
        seconds = time_each(steps)
        ratios = (each[5120] / each[512] for each in (seconds, compiling))
        print_row(name, layout, *map(short, (*ratios, compiling[512], max(scratch))))


def run():
    for name, gradient in itertools.product(CALLS, (False, True)):
        _against_torchvision(name, gradient)
    _pyramids()
    _costs()
