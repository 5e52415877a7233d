"""C++ kernels for winners, their gradients and unpooling on CPU. `xla/` can do every job too."""
