"""Times norms and statistics against their naive formulas and torch."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
import torch

import jaxpool
from benchmarks import formulas
from benchmarks.pairs import BY_HAND, LAYOUTS, checked_steps, drawn_input
from benchmarks.report import OURS, Table, print_header, print_row, short
from benchmarks.timing import Call, time_each

# Shapes are channels first. Each window is a size, a stride and a padding.
WINDOWS = {
    "k3 s1": ((8, 32, 56, 56), 3, 1, 1),
    "k3 s2": ((8, 64, 56, 56), 3, 2, 1),
    "k2 s2": ((16, 48, 40, 40), 2, 2, 0),
    "k7 s1, RGB": ((2, 3, 200, 300), 7, 1, 3),
    "k32 s1, 1-D": ((8, 24, 4000), 32, 1, 0),
    "global": ((32, 512, 10, 10), 10, 10, 0),
}


def as_torch(x, layout):
    tensor = torch.from_numpy(np.array(x))
    return tensor.movedim(-1, 1) if layout == "last" else tensor


def _torch_lp(x, layout, p, size, stride, pad):
    leaf, rank = as_torch(x, layout).requires_grad_(), x.ndim - 2
    pool = getattr(torch.nn.functional, f"lp_pool{rank}d")

    def run():
        y = pool(torch.nn.functional.pad(leaf, (pad, pad) * rank) if pad else leaf, p, size, stride)
        return torch.autograd.grad(y, leaf, torch.ones_like(y))

    return Call(run, lambda _: None)


STATISTICS = {
    "lp, p=2": ("lp_pool", {"p": 2}),
    "lp, p=1.5": ("lp_pool", {"p": 1.5}),
    "GeM, p=3": ("gem_pool", {"p": 3}),
    "GeM, learned p": ("gem_pool", {}),
    "variance": ("var_pool", {}),
    "standard deviation": ("std_pool", {}),
    "log-sum-exp": ("logsumexp_pool", {}),
}


def _statistic(library, name, window, axes, options, x, *p):
    return getattr(library, name)(
        x, *window, axes=axes, **options, **dict(zip("p", p, strict=False))
    )


def statistics():
    for title, (name, options) in STATISTICS.items():
        scratch = {}
        table = Table(f"{title}: value and gradient", [BY_HAND, *["torch"] * (name == "lp_pool")])
        for layout, case in itertools.product(LAYOUTS, WINDOWS):
            shape, *window = WINDOWS[case]
            x, axes = drawn_input(shape, layout)
            pools = {
                label: functools.partial(_statistic, library, name, window, axes, options)
                for label, library in [(OURS, jaxpool), (BY_HAND, formulas)]
            }
            learned = [jnp.float32(3)] * ("learned" in title)
            steps, scratch[f"{case}, {layout}"] = checked_steps(pools, x, *learned)
            if name == "lp_pool":
                steps["torch"] = _torch_lp(x, layout, options["p"], *window)
            table.add(case, layout, time_each(steps))
        table.summarize()
        worst = max(scratch, key=scratch.get)
        print(f"\nThe most scratch is {scratch[worst]:.2f} inputs, for {worst}.")


def long_windows():
    columns = "Pool", "Channels", "k32, ms", "k2048 over k32", "With the gradient"
    print_header("Stride 1, on 32,768 cells", *columns)
    for name, layout in itertools.product(("var_pool", "logsumexp_pool"), LAYOUTS):
        x, axes = drawn_input((2, 16, 32768), layout)
        pool, times = functools.partial(getattr(jaxpool, name), axes=axes), []
        for gradient in (False, True):
            pools = {k: functools.partial(pool, kernel_size=k, stride=1) for k in (32, 2048)}
            steps = {
                k: checked_steps({OURS: pools[k]}, x, gradient=gradient)[0][OURS] for k in pools
            }
            times.append(time_each(steps))
        ratios = (short(each[2048] / each[32]) for each in times)
        print_row(f"`{name}`", layout, short(1e3 * times[0][32]), *ratios)
