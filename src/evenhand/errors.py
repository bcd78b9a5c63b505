"""How faults of the input reach the user."""

import math
import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike

from evenhand.addresses import without_secrets


class InputError(ValueError):
    """A fault of the input. The message names the cause and the cure."""

    def __init__(self, message: object = "") -> None:
        # An address may be given wherever a path is, and errors end up in logs and tickets.
        super().__init__(without_secrets(str(message)))


class DataWarning(UserWarning):
    """Some rows were left out or merged. The message says how many, and why."""


def listing(names: Iterable[object], most: int = 30) -> str:
    """Names for a message, cut short if there are many."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def joined(names: Iterable[object]) -> str:
    """Names for a sentence.

    >>> joined(["Ann", "Bob", "Cy"])
    'Ann, Bob and Cy'
    """
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def figure(value: float, digits: int = 3) -> str:
    """To so many significant digits, and never in the form 1e+03.

    >>> figure(1042.7), figure(0.5), figure(0.000012345, 2)
    ('1,043', '0.500', '0.000012')
    """
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else str(value)
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value + 0.0:,.{min(max(digits - 1 - exponent, 0), 10)}f}"


def command(*words: object) -> str:
    """A command or an option to suggest, quoted so that a shell gives back these very words."""
    # A path that starts with a dash would be taken for an option.
    return shlex.join(
        f"./{word}" if isinstance(word, PathLike) and str(word).startswith("-") else str(word)
        for word in words
    )


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the real ones."""
    real = list(choices)
    close = get_close_matches(str(name), real, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from: {listing(real)}.")
