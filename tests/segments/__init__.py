"""Pooling over segments, whose cells are named by ids."""
