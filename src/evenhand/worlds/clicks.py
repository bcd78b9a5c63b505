"""Impression logs. Each bias has a dial, and with every dial at rest the log is a fair sample."""

import numpy as np
import polars as pl

from evenhand.kernels.solver.losses import sigmoid
from evenhand.worlds.world import World, bands, pairs, tastes


def clicks(
    seed: int = 0,
    *,
    users: int = 1000,
    items: int = 150,
    lists: int = 20_000,
    slots: int = 6,
    position: float = 0.0,
    exposure: float = 0.0,
    habit: float = 0.0,
    ranker: float = 0.5,
) -> World:
    """Lists of impressions, with features of the users and the items.

    Args:
        position: Slot k is looked at with chance 1 / k^position.
        exposure: The standard deviation of an item's log chance of being shown.
        habit: Regulars come more often, click more whatever they see, and are shown other items.
        ranker: How much the old ranker knows of each user's interest when it orders a list.
    """
    rng = np.random.default_rng(seed)
    people, things = tastes(rng, users, items, 3)
    interest = people @ things.T + rng.normal(-1.0, 0.5, items)
    routine = rng.normal(size=users)
    visits = np.exp(0.4 * habit * routine)
    user = rng.choice(users, lists, p=visits / visits.sum())

    favour, aimed_at_regulars = exposure * rng.normal(size=items), habit * rng.normal(0, 0.6, items)
    lottery = favour + np.sign(routine[user, None]) * aimed_at_regulars + rng.gumbel(size=(lists, items))
    item = np.argpartition(-lottery, slots, axis=1)[:, :slots]
    merit = (
        ranker * interest[user[:, None], item]
        + rng.normal(0, 0.6, items)[item]
        + rng.normal(0, 0.7, item.shape)
    )
    item = np.take_along_axis(item, np.argsort(-merit, axis=1), axis=1).ravel()
    user, slot = user.repeat(slots), np.tile(np.arange(1, slots + 1), lists)
    click = rng.random(len(item)) < sigmoid(interest[user, item] + habit * routine[user]) / slot**position

    def profile(role: str, factors: np.ndarray, name: str) -> pl.DataFrame:
        blurred = factors + rng.normal(0, 0.4 * factors.std(), factors.shape)
        columns = {f"{name}_{n + 1}": bands(column, name[0]) for n, column in enumerate(blurred.T)}
        return pl.DataFrame({role: np.arange(len(factors)), **columns})

    tables = {
        "log": pairs(
            user, item, list=np.arange(lists).repeat(slots), position=slot, click=click.astype(np.int8)
        ),
        "users": profile("user", people, "taste"),
        "items": profile("item", things, "style"),
    }
    return World.of(rng, tables, sigmoid(interest))
