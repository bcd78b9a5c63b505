"""Rating logs. Each bias has a dial, and with every dial at rest the log is a fair sample."""

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.worlds.world import World, bands, pairs, tastes

STAR_CUTS = np.array([0.0, 0.8, 1.5, 2.2])
CIRCLE_SIZE = 100
FRIENDS = 8


def ratings(
    seed: int = 0,
    *,
    users: int = 2000,
    items: int = 600,
    per_user: float = 50,
    random_rows: int = 3000,
    selection: float = 0.0,
    popularity: float = 0.0,
    conformity: float = 0.0,
    unfairness: float = 0.0,
    social: float = 0.0,
) -> World:
    """Stars from 1 to 5, with times, a random sample, cohorts, categories and a graph of friends.

    Args:
        selection: Each star multiplies the chance of rating by exp(selection).
        popularity: The standard deviation of an item's log chance of being rated.
        conformity: The share of a rating that is copied from the item's mean so far.
        unfairness: How far the minority's tastes lie outside what the majority's ratings teach.
        social: The share of taste, and of what is come across, that a circle of friends has in common.
    """
    rng = np.random.default_rng(seed)
    people, things = tastes(rng, users, items, 5)
    circle = rng.integers(max(2, users // CIRCLE_SIZE), size=users)
    people = np.sqrt(1 - social) * people + np.sqrt(social) * rng.normal(size=people.shape)[circle]
    minority = rng.random(users) < 0.2
    liking = people @ things.T + rng.normal(0, 0.35, (users, 1)) + rng.normal(0, 0.45, items)
    apart = unfairness * minority[:, None]
    liking = np.sqrt(1 - apart) * liking + np.sqrt(apart + 0.1) * rng.standard_normal(liking.shape)
    stars = 1.0 + np.searchsorted(STAR_CUTS, liking)

    buzz = social * rng.normal(0, 1.3, (circle.max() + 1, items))[circle]
    pull = np.exp(
        selection * stars + popularity * rng.normal(size=items) + buzz + rng.normal(0, 0.4, (users, 1))
    )
    rated = rng.random(stars.shape) < pull * (per_user / items / pull.mean())
    user, item = rng.permutation(np.argwhere(rated)).T
    given = _conformed(rng, item, stars[user, item], conformity) if conformity else stars[user, item]
    asked = rng.random(stars.shape) < random_rows / stars.size
    tables = {
        "log": pairs(user, item, rating=given, time=np.arange(len(user))),
        "random": pairs(*np.nonzero(asked), rating=stars[asked]),
        "users": pl.DataFrame(
            {"user": np.arange(users), "cohort": np.where(minority, "minority", "majority")}
        ),
        "items": pl.DataFrame(
            {"item": np.arange(items), "category": bands(things[:, 0] + rng.normal(size=items), "genre")}
        ),
        "social": _friendships(rng, circle),
    }
    return World.of(rng, {name: table for name, table in tables.items() if len(table)}, stars, rated | asked)


def _conformed(rng: np.random.Generator, item: Ints, own: Floats, share: float) -> Floats:
    total, count, given = np.zeros(item.max() + 1), np.zeros(item.max() + 1), own.copy()
    for row, (which, rounding) in enumerate(zip(item, rng.random(len(item)), strict=True)):
        if count[which]:
            given[row] = np.floor((1 - share) * own[row] + share * total[which] / count[which] + rounding)
        total[which] += given[row]
        count[which] += 1
    return given


def _friendships(rng: np.random.Generator, circle: Ints) -> pl.DataFrame:
    """Four links in five stay within a circle."""
    order, sizes = np.argsort(circle), np.bincount(circle)
    user = np.arange(len(circle)).repeat(FRIENDS // 2)
    near = order[(np.cumsum(sizes) - sizes)[circle[user]] + rng.integers(sizes[circle[user]])]
    friend = np.where(rng.random(len(user)) < 0.8, near, rng.integers(len(circle), size=len(user)))
    return pl.DataFrame({"user": user, "friend": friend}).filter(user != friend).unique(maintain_order=True)
