"""The argmax path in C++, for CPU. It is optional: `xla/` can do every job that it does."""
