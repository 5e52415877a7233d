"""The public functions, with their signatures and docstrings. Each family has a file."""
