"""The tests. Each folder says in its `__init__.py` what it holds."""
