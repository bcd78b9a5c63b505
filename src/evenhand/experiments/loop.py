"""The feedback loop: recommend, collect clicks, retrain, and see what that does to the catalogue and the users."""

from __future__ import annotations

import numpy as np
import polars as pl
from pydantic import Field

from evenhand.arrays import Floats, Ints
from evenhand.errors import InputError
from evenhand.evaluation.metrics import gini
from evenhand.io.reading import read
from evenhand.methods.factor.naive import Naive
from evenhand.methods.factor.position import Position
from evenhand.model.method import Method
from evenhand.progress import listening, track
from evenhand.settings import Settings
from evenhand.worlds import clicks

SLOTS = 6
FIRST_LISTS = 3  # for each user, from an old ranker with favourites of its own
EXPLORED = 0.15


class Loop(Settings):
    rounds: int = 12
    users: int = 800
    items: int = 300
    seed: int = Field(default=0, ge=0)

    def run(self) -> pl.DataFrame:
        return feedback_loop(self.rounds, self.users, self.items, self.seed)


def feedback_loop(rounds: int = 12, users: int = 800, items: int = 300, seed: int = 0) -> pl.DataFrame:
    """For each way of training and each round: the lists' Gini and coverage, and the true chance of liking them."""
    if not 1 <= rounds <= items // (2 * SLOTS):
        raise InputError(f"With {items} items there can be from 1 to {items // (2 * SLOTS)} rounds.")
    world = clicks(
        seed, users=users, items=items, lists=FIRST_LISTS * users, slots=SLOTS, position=1.0, exposure=1.2
    )
    sides = {name: world.tables[name] for name in ("users", "items")}
    ways: dict[str, tuple[Method, float]] = {
        "naive": (Naive(seed=seed), 0.0),
        "debiased": (Position(seed=seed), 0.0),
        "debiased, exploring": (Position(seed=seed), EXPLORED),
    }
    records, user = [], np.arange(users).repeat(SLOTS)
    for name, (method, explored) in ways.items():
        rng, log = np.random.default_rng(seed), world.tables["log"].drop("list")
        for number in track(range(1, rounds + 1), name.capitalize()):
            with listening(None):
                lists = method.fit(read(log, **sides)).recommend(k=SLOTS)  # type: ignore[arg-type]
            item = np.where(
                rng.random(len(user)) < explored, rng.integers(items, size=len(user)), lists["item"]
            )
            log = pl.concat(
                [log, _collected(rng, world.truth, user, item, lists["rank"].to_numpy())],
                how="vertical_relaxed",
            )
            shown = np.bincount(item, minlength=items)
            records.append(
                (name, number, gini(shown), float((shown > 0).mean()), float(world.truth[user, item].mean()))
            )
    return pl.DataFrame(records, ["training", "round", "gini", "coverage", "satisfaction"], orient="row")


def _collected(rng: np.random.Generator, truth: Floats, user: Ints, item: Ints, slot: Ints) -> pl.DataFrame:
    click = rng.random(len(user)) < truth[user, item] / slot
    return pl.DataFrame({"user": user, "item": item, "position": slot, "click": click.astype(np.int8)})
