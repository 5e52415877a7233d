"""The native kernels, and the choice of a route."""
