"""What can go wrong, in the user's terms."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in a file, setting or argument. The message names it and gives the fix."""

    __module__ = "calibrated_sizing"


class SizingWarning(UserWarning):
    """Something that changes how a result should be read."""

    __module__ = "calibrated_sizing"


def suggest(typed: object, known: Iterable[object]) -> str:
    """The close match to what was typed, or else all the choices."""
    names = [str(name) for name in known]
    if close := get_close_matches(str(typed), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {listed(names)}"


def listed(names: Iterable[object], most: int = 20) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
