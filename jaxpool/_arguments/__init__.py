"""Checks the arguments of the public functions, and turns them into a hashable plan."""
