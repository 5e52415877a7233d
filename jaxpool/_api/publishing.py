"""The decorator that gives a public function its public module, and completes its help.

A public docstring has a summary, a formula, a paragraph or more of notes, and then the sections
`Shapes`, `Args` and `Example`. Text that several functions need is written on only one of them.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., object])
_ORDER = ("Formula", "Notes", "Shapes", "Args", "Example")


def _parts(docstring: str) -> dict[str, str]:
    """Returns the formula with its summary, the notes, each section, and each entry of `Args`."""
    opening, *sections = re.split(r"\n\n(?=\w+:\n)", inspect.cleandoc(docstring))
    summary, formula, *notes = opening.split("\n\n", 2)
    parts = {section.partition(":")[0]: section for section in sections}
    for entry in re.split(r"\n(?=    \w)", parts.pop("Args", ""))[1:]:
        parts[entry.partition(":")[0].strip()] = entry
    return parts | {"Formula": f"{summary}\n\n{formula}"} | ({"Notes": notes[0]} if notes else {})


def public(like: object = None) -> Callable[[_Function], _Function]:
    """Returns a decorator that edits a function in place, so that calls cost nothing more.

    Args:
        like: Another public function. Its docstring supplies the notes, the `Shapes` and the
            entries of `Args` that this one leaves out, so they must be true of both.
    """

    def publish(function: Any) -> Any:
        # A pickle names this module, so it must not be a private one, which may move.
        function.__module__ = function.__module__.partition("._")[0]
        # `help` would expand each type alias. `typing.get_type_hints` still has the types.
        parameters = inspect.signature(function).parameters
        untyped = [each.replace(annotation=each.empty) for each in parameters.values()]
        function.__signature__ = inspect.Signature(untyped)
        if like is not None and like.__doc__:  # `python -OO` drops docstrings
            parts = _parts(like.__doc__) | _parts(function.__doc__)
            parts["Args"] = "\n".join(["Args:", *(parts[name] for name in parameters)])
            function.__doc__ = "\n\n".join(parts[name] for name in _ORDER)
        return function

    return publish
