"""Reads the examples in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def code_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
