"""Checks on arguments, which turn them into a hashable plan."""
