"""A simulated log, beside the truth that it hides."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask, Numbers
from evenhand.data.log import Log
from evenhand.errors import InputError
from evenhand.io.reading import read
from evenhand.io.writing import write_table

MOST_PAIRS = 50_000_000
TEST_ITEMS = 40
MARK = ".simulated"  # in a folder whose tables may be overwritten


@dataclass(frozen=True, repr=False)
class World:
    """Users and items are numbered from 0. `truth[user, item]` is the rating, or the chance of a click."""

    tables: dict[str, pl.DataFrame]  # "log", and any of the side tables that `read` takes
    truth: Floats
    test: pl.DataFrame  # user, item and truth, for items drawn at random

    @classmethod
    def of(
        cls, rng: np.random.Generator, tables: dict[str, pl.DataFrame], truth: Floats, taken: Mask | int = 0
    ) -> World:
        count = min(TEST_ITEMS, truth.shape[1])
        items = np.argpartition(rng.random(truth.shape, np.float32) + taken, count - 1, axis=1)[
            :, :count
        ].ravel()
        users = np.arange(len(truth)).repeat(count)
        return cls(tables, truth, pairs(users, items, truth=truth[users, items]))

    def log(self, *, without: tuple[str, ...] = ()) -> Log:
        sides = {name: table for name, table in self.tables.items() if name not in ("log", *without)}
        return read(self.tables["log"], **sides)  # type: ignore[arg-type]

    def grade(self, scores: Floats | pl.Series) -> dict[str, float]:
        """For scores of the `test` rows: their mse, and the lift of each user's top five (0 by chance, 1 at best)."""
        truth = self.test["truth"].to_numpy().reshape(len(self.truth), -1)
        guess = np.asarray(scores).reshape(truth.shape)
        picked = np.take_along_axis(truth, np.argsort(-guess, axis=1)[:, :5], axis=1).mean()
        lift = (picked - truth.mean()) / (np.sort(truth, axis=1)[:, -5:].mean() - truth.mean())
        return {"mse": float(np.mean((guess - truth) ** 2)), "lift": float(lift)}

    def write(self, folder: Path) -> list[Path]:
        files = {
            folder / f"{name}.csv": table for name, table in (self.tables | {"truth": self.test}).items()
        }
        if not (folder / MARK).exists():
            for path in filter(Path.exists, files):
                raise InputError(
                    f"That would overwrite {path}, which was not simulated. Choose another folder."
                )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARK).touch()
        for path, table in files.items():
            write_table(table, path)
        return list(files)


def pairs(user: Ints, item: Ints, **columns: Numbers) -> pl.DataFrame:
    return pl.DataFrame({"user": user, "item": item, **columns})


def tastes(rng: np.random.Generator, users: int, items: int, rank: int) -> tuple[Floats, Floats]:
    """Factors whose product has unit variance."""
    if min(users, items) < 20 or users * items > MOST_PAIRS:
        raise InputError(f"A world needs at least 20 users and 20 items, and at most {MOST_PAIRS:,} pairs.")
    return rng.normal(size=(users, rank)), rng.normal(size=(items, rank)) / np.sqrt(rank)


def bands(values: Floats, name: str, count: int = 4) -> list[str]:
    """Equal groups, as labels."""
    return [f"{name}{band + 1}" for band in values.argsort().argsort() * count // len(values)]
