"""The errors that are the user's to fix."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message is one line: what is wrong, where, and what to do."""


class PictureError(InputError):
    """A file that holds no whole picture."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name}: {reason}")
        self.name = name
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.name, self.reason)


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Return a sentence that names the nearest of `choices`, or else lists them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return (
        f"Did you mean '{nearest[0]}'?"
        if nearest
        else otherwise or f"Choose from: {some(choices, 20)}."
    )


def some(names: Iterable[object], limit: int = 3) -> str:
    """Join the first few names and count the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
