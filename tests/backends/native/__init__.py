"""The native kernels give what XLA's route gives, on every instruction set, and check their calls.

These run under the sanitizers too, so their shapes reach every kind of lane and tile.
"""
