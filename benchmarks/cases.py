"""The shapes and windows of the max and average pools that are timed."""

import math
import random
from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxpool
from benchmarks import stock


class Case(NamedTuple):
    """A pool of `shape`, which is given channels first. With `bins` it is adaptive."""

    name: str
    shape: tuple[int, ...]
    size: int = 1
    stride: int = 1
    padding: tuple[int, int] = (0, 0)
    dilation: int = 1
    ceil_mode: bool = False
    bins: int | None = None
    dtype: str = "float32"
    channels_last: bool = False

    @property
    def rank(self):
        return len(self.shape) - 2

    @property
    def axes(self):
        first = 1 if self.channels_last else 2
        return tuple(range(first, first + self.rank))

    @property
    def layout(self):
        return "last" if self.channels_last else "first"

    @property
    def input(self):
        """The type of the input, in its layout."""
        batch, channels, *lengths = self.shape
        shape = (batch, *lengths, channels) if self.channels_last else self.shape
        return jax.ShapeDtypeStruct(shape, self.dtype)

    @property
    def stock_padding(self):
        """The padding that gives the same windows without `ceil_mode`."""
        low, high = self.padding
        overhang = -(self.shape[2] + low + high - self.size) % self.stride
        return low, high + overhang * self.ceil_mode

    def larger_than_cache(self):
        """Returns the case with its batch grown to four times the size of an H100's L2 cache."""
        copies = math.ceil(200 * 2**20 / (math.prod(self.shape) * jnp.dtype(self.dtype).itemsize))
        return self._replace(shape=(copies * self.shape[0], *self.shape[1:]))

    def stock_pool(self, kind, x):
        size, stride = self.size, self.stride
        if self.bins:
            size = stride = [length // self.bins for length in self.shape[2:]]
        return stock.pool(kind, x, size, stride, self.stock_padding, self.axes, self.dilation)

    def pool(self, kind, x, **options):
        """Pools `x` with jaxpool. `kind` is "max" or "avg"."""
        options["axes"] = self.axes
        if self.bins:
            return getattr(jaxpool, f"adaptive_{kind}_pool")(x, self.bins, **options)
        options |= {"dilation": self.dilation, "ceil_mode": self.ceil_mode}
        pool = getattr(jaxpool, f"{kind}_pool")
        return pool(x, self.size, self.stride, [self.padding], **options)


def in_both_layouts(cases):
    last = [case._replace(channels_last=True) for case in cases]
    return last + [case._replace(channels_last=False) for case in last]


RESNET = Case("ResNet stem", (8, 64, 112, 112), 3, 2, (1, 1))
VGG = Case("VGG block 2", (8, 128, 112, 112), 2, 2)
CAUSAL = Case("causal 512", (16, 16, 16384), 512, 1, (511, 0))
NETWORKS = [
    RESNET,
    Case("ResNet stem, batch 1", (1, 64, 400, 544), 3, 2, (1, 1)),
    Case("ShuffleNet stem", (16, 24, 112, 112), 3, 2, (1, 1)),
    Case("SqueezeNet stem", (8, 64, 111, 111), 3, 2, ceil_mode=True),
    Case("SqueezeNet pool 3", (32, 256, 27, 27), 3, 2, ceil_mode=True),
    Case("AlexNet pool 1", (32, 64, 55, 55), 3, 2),
    Case("AlexNet pool 3", (64, 256, 13, 13), 3, 2),
    Case("Inception-v3 stem", (4, 64, 147, 147), 3, 2),
    Case("Inception-v3 reduction", (16, 768, 17, 17), 3, 2),
    Case("IMPALA block 1", (32, 16, 84, 84), 3, 2, (1, 1)),
    Case("IMPALA block 3", (128, 32, 21, 21), 3, 2, (1, 1)),
    VGG,
    Case("VGG block 5", (32, 512, 14, 14), 2, 2),
    Case("VGG for CIFAR, block 4", (128, 512, 4, 4), 2, 2),
    Case("LeNet pool 1", (256, 6, 28, 28), 2, 2),
    Case("LeNet pool 2", (512, 16, 10, 10), 2, 2),
    Case("U-Net, batch 1", (1, 64, 284, 284), 2, 2),
    Case("Tiny YOLO, batch 1", (1, 16, 416, 416), 2, 2),
    Case("ENet's image", (4, 3, 512, 512), 2, 2),
    Case("MTCNN R-Net", (256, 28, 22, 22), 3, 2, ceil_mode=True),
    Case("GoogLeNet 3a", (32, 192, 28, 28), 3, 1, (1, 1)),
    Case("GoogLeNet 5b", (32, 832, 7, 7), 3, 1, (1, 1)),
    Case("CenterNet peaks, batch 1", (1, 80, 128, 128), 3, 1, (1, 1)),
    Case("YOLO SPPF", (16, 256, 20, 20), 5, 1, (2, 2)),
    Case("YOLO SPP k13", (4, 512, 19, 19), 13, 1, (6, 6)),
    Case("SuperPoint NMS, batch 1", (1, 1, 480, 640), 9, 1, (4, 4)),
    Case("DARTS cell", (64, 36, 32, 32), 3, 1, (1, 1)),
    Case("3-D U-Net, batch 1", (1, 32, 48, 64, 64), 2, 2),
    Case("3-D ResNet stem", (2, 64, 16, 56, 56), 3, 2, (1, 1)),
    Case("C3D pool 4", (8, 512, 4, 14, 14), 2, 2),
    Case("1-D ResNet stem", (32, 64, 2500), 3, 2, (1, 1)),
    Case("M5 for speech", (32, 128, 996), 4, 4),
    Case("SincNet", (32, 80, 2950), 3, 3),
]
ADAPTIVE = [
    Case("CBAM, global", (16, 256, 28, 28), bins=1),
    Case("classifier head, global", (32, 2048, 7, 7), bins=1),
    Case("PointNet, global", (8, 1024, 1024), bins=1),
    Case("SPP-net to 4", (32, 256, 13, 13), bins=4),
    Case("PSPNet to 6", (2, 512, 60, 60), bins=6),
    Case("RoI to 7", (16, 512, 19, 25), bins=7),
]
UNPOOLED = [
    Case("SegNet block 1", (2, 64, 180, 240), 2, 2),
    Case("SegNet block 4", (4, 512, 45, 60), 2, 2),
    Case("ENet bottleneck", (4, 16, 256, 256), 2, 2),
    Case("DeconvNet block 5", (16, 512, 14, 14), 2, 2),
    Case("ZFNet deconvolution", (4, 96, 110, 110), 3, 2, (1, 1)),
]
HALF = [
    case._replace(name=f"{case.name}, {dtype}", dtype=dtype)
    for dtype, cases in [("bfloat16", NETWORKS[0::4]), ("float16", NETWORKS[2::6])]
    for case in cases
]
# These come from no well-known network, but they take other paths through the library.
UNUSUAL = [Case("dilated", (8, 64, 56, 56), 3, 1, (1, 1), dilation=2), CAUSAL]


def drawn(count, seed):
    """Returns `count` random pools of 0.3 to 4 million cells."""
    rng, cases = random.Random(seed), []

    def log_uniform(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while len(cases) < count:
        rank, size = rng.choice([1, 2, 2, 2, 3]), rng.choice([2, 2, 3, 3, 3, 4, 5, 7])
        sides = [
            log_uniform(*{1: (20, 20_000), 2: (7, 300), 3: (7, 50)}[rank]) for _ in range(rank)
        ]
        shape = (log_uniform(1, 128), log_uniform(1, 512), *sides)
        stride, pad = rng.choice([1, 2, 2, size]), rng.choice([0, size // 2])
        if 3e5 < math.prod(shape) < 4e6:
            name = f"{'x'.join(map(str, shape))} k{size} s{stride} p{pad}"
            cases.append(Case(name, shape, size, stride, (pad, pad)))
    return cases
