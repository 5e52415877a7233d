"""The hunt: random calls, arriving in random ways, held against the oracle.

`python -m tests.hunt --minutes 30 --seed 1` runs it.
"""
