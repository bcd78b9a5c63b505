"""Logs in which nobody prefers anything, so that no list is better than another."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import evenhand as eh

USERS = 300
ITEMS = 60
SLOTS = 5
CLICK_RATE = 0.3  # in the top slot


@dataclass
class Noise:
    log: eh.Log
    pairs: pl.DataFrame  # others of the same kind
    mean: float  # of the outcome of every pair

    def error(self, model):
        return np.mean((model.score(self.pairs)["score"].to_numpy() - self.mean) ** 2)


def pairs(rng, count):
    user, item = np.divmod(rng.choice(USERS * ITEMS, count, replace=False), ITEMS)
    return pl.DataFrame({"user": user, "item": item})


def ratings(rng):
    rows = pairs(rng, 5000).with_columns(rating=rng.integers(1, 6, 5000))
    return Noise(eh.read(rows), pairs(rng, 5000), 3.0)


def sampled_ratings(rng):
    rows = pairs(rng, 5600).with_columns(rating=rng.integers(1, 6, 5600))
    return Noise(eh.read(rows[:5000], random=rows[5000:]), pairs(rng, 5000), 3.0)


def positives(rng):
    return Noise(eh.read(pairs(rng, 4000)), pairs(rng, 10), 0.0)


def pages(rng, shown, fall):
    """`shown` has a row of items for each list. Slot k is looked at 1 / k^fall of the time."""
    position = np.tile(np.arange(1, SLOTS + 1), len(shown))
    click = rng.random(shown.size) < CLICK_RATE / position**fall
    lists = np.arange(len(shown)).repeat(SLOTS)
    return pl.DataFrame({"list": lists, "item": shown.ravel(), "position": position, "click": click})


def by_favour(rng, shown, favour):
    """As a ranker with favourites of its own would order each list."""
    order = np.argsort(rng.normal(0, 0.7, shown.shape) - favour[shown], axis=1)
    return np.take_along_axis(shown, order, axis=1)


def clicks(rng, fall=1):
    drawn = np.argsort(rng.random((3000, ITEMS)), axis=1)[:, :SLOTS]
    rows = pages(rng, by_favour(rng, drawn, rng.normal(size=ITEMS)), fall)
    rows = rows.with_columns(user=rng.integers(USERS, size=3000).repeat(SLOTS))
    return Noise(eh.read(rows), pairs(rng, 5000), CLICK_RATE)


def clicks_in_no_slots(rng):
    rows = pl.DataFrame({"user": rng.integers(USERS, size=15_000), "item": rng.integers(ITEMS, size=15_000)})
    return Noise(
        eh.read(rows.with_columns(click=rng.random(15_000) < CLICK_RATE)), pairs(rng, 5000), CLICK_RATE
    )


def features(rng, count):
    return pl.DataFrame(rng.normal(size=(count, 3)), schema=["a", "b", "c"])


def search(rng, shown):
    results = features(rng, shown.max() + 1)
    rows = pages(rng, shown, 1).hstack(results[shown.ravel()])
    new = features(rng, 5000).with_columns(item=-1 - np.arange(5000))
    return Noise(eh.read(rows, columns={"feature": ["a", "b", "c"]}), new, CLICK_RATE)


def searches(rng):
    """Each of 300 queries is run several times, and its results move between slots."""
    shown = rng.integers(300, size=(2000, 1)) * SLOTS + np.arange(SLOTS)
    return search(rng, by_favour(rng, shown, rng.normal(size=300 * SLOTS)))


def unique_searches(rng):
    """No result is shown twice, so the log does not show its position curve."""
    return search(rng, np.arange(2000 * SLOTS).reshape(-1, SLOTS))


def feed(rng):
    """All lists draw on one small catalogue."""
    drawn = np.argsort(rng.random((2000, ITEMS)), axis=1)[:, :SLOTS]
    return search(rng, by_favour(rng, drawn, rng.normal(size=ITEMS)))


NOISE = {
    "ratings": ratings,
    "ratings with a sample": sampled_ratings,
    "positives": positives,
    "clicks": clicks,
    "clicks that do not fall": lambda rng: clicks(rng, fall=0),
    "clicks with no slots": clicks_in_no_slots,
    "searches": searches,
    "searches that never repeat": unique_searches,
    "a feed": feed,
}
