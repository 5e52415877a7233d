"""The operators, which turn checked arguments into jobs. They are the same on every platform."""
