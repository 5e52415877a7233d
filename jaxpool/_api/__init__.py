"""Signatures and docstrings, one family a file."""
