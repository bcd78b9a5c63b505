"""Where a log came from, so that advice can name the user's own files and options."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from evenhand.data.audience import PUBLIC, Audience
from evenhand.errors import command


@dataclass(frozen=True)
class Provenance:
    name: str = "the log"
    words: tuple[str, ...] = ()  # the arguments that read it again. There are none for a data frame
    audience: Audience = PUBLIC  # who may read all of its files

    def command(self, verb: str, *more: object, in_python: str) -> str:
        return command("evenhand", verb, *self.words, *more) if self.words else in_python

    def fit(self, *options: str, in_python: str = "") -> str:
        """Into a folder that does not exist yet, so that following advice never replaces a model."""
        return self.command(
            "fit", *options, "--out", unused("model"), in_python=f"study = eh.fit(log{in_python})"
        )

    def sample(self) -> str:
        return self.command("sample", "--out", unused("ask.csv"), in_python="eh.sample(log).pairs")


def unused(name: str) -> Path:
    first = Path(name)
    others = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([first], others) if not os.path.lexists(path))
