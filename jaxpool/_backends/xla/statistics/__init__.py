"""The kernels of `Statistic`: functions of a window's cells that are not linear."""
