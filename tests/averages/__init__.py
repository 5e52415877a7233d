"""Sums and averages, over fixed windows and adaptive bins."""
