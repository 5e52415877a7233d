"""Max pooling by JAX's own `reduce_window`, to compare costs and gradients with."""

from benchmarks import stock


def stock_max_pool2d(x, size, stride, padding):
    return stock.pool("max", x, size, stride, (padding, padding), (2, 3))
